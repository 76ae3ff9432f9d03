package disk

import "hash/crc32"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum continues the CRC-32C seed over data.
func Checksum(seed uint32, data []byte) uint32 { return crc32.Update(seed, castagnoli, data) }

// ChecksumOver is [Checksum] for data of which only the length and Checksum(0, data) are known.
// A CRC is the remainder of a polynomial, and each further bit multiplies the seed's part in it by x.
func ChecksumOver(seed, sum uint32, length int) uint32 {
	for i := 0; length>>i > 0; i++ {
		if length>>i&1 != 0 {
			seed = multiply(seed, byteShifts[i])
		}
	}
	return seed ^ sum
}

// byteShifts has the factors for 1, 2, 4 and so on bytes. A polynomial's highest bit stands for x to the power of 0.
var byteShifts = func() (factors [32]uint32) {
	factors[0] = 1 << 31 >> 8
	for i := 1; i < len(factors); i++ {
		factors[i] = multiply(factors[i-1], factors[i-1])
	}
	return factors
}()

// multiply returns the remainder of a product.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b * (a >> 31)
		b = b>>1 ^ crc32.Castagnoli*(b&1)
	}
	return product
}
