package config

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

var (
	// notText finds a value that YAML takes for something other than text.
	notText     = regexp.MustCompile(`^[^#"']*?(?:[:,\[-][ \t]+([%*@][^\s,\]}]*)|[\[{][^"']*?(\$\{[^}]*\}))`)
	anchor      = regexp.MustCompile(`&([\w-]+)`)
	windowsPath = regexp.MustCompile(`^[^#']*"(?:[A-Za-z]:|\.)\\[^\\]`)
	tabIndent   = regexp.MustCompile(`^ *\t\s*[^\s#]`)
)

// hint names the likely cause of a YAML syntax error, which the parser's own message seldom does.
func hint(data []byte) string {
	aliases, number := map[string]bool{}, 0
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		number++
		for _, match := range anchor.FindAllStringSubmatch(line, -1) {
			aliases["*"+match[1]] = true
		}
		switch match := notText.FindStringSubmatch(line); {
		case match != nil && !aliases[match[1]]:
			return fmt.Sprintf("; if %s on line %d is text, put the value in quotes", match[1]+match[2], number)
		case !utf8.ValidString(line):
			return "; save the file as UTF-8"
		case strings.HasPrefix(line, "```"):
			return fmt.Sprintf("; remove the Markdown fence on line %d", number)
		case windowsPath.MatchString(line):
			return fmt.Sprintf("; put the path on line %d in single quotes, since \\ is an escape in double ones", number)
		case tabIndent.MatchString(line):
			return fmt.Sprintf("; line %d is indented with a tab, and YAML takes only spaces", number)
		case oddity("", line) != "":
			return oddity(fmt.Sprintf("; line %d has", number), line)
		}
	}
	return ""
}

// isUnseen reports whether a character looks like a plain space or like nothing, as those that pasted text brings along do.
func isUnseen(r rune) bool { return r == 0 || r != ' ' && unicode.In(r, unicode.Cf, unicode.Zs) }

// oddEnds returns the unseen characters at the two ends of a text.
func oddEnds(text string) string {
	rest := strings.TrimLeftFunc(text, isUnseen)
	return text[:len(text)-len(rest)] + rest[len(strings.TrimRightFunc(rest, isUnseen)):]
}

// oddity puts a lead before the name of a character that only looks like YAML's syntax, if a line has one
// before its comment or quotes. That is a full-width colon after a key, or else the first that is unseen.
func oddity(lead, line string) string {
	line = line[:strings.IndexAny(line+"#", `#"'`)]
	if key, _, _ := strings.Cut(line, ":"); strings.Contains(key, "：") {
		return lead + " a full-width colon (U+FF1A)"
	}
	return unseenIn(lead, line)
}

func unseenIn(lead, text string) string {
	if at := strings.IndexFunc(text, isUnseen); at >= 0 {
		odd, names := []rune(text[at:])[0], map[rune]string{'\u00a0': "a no-break space", '\u3000': "a full-width space"}
		return fmt.Sprintf("%s %s (%U)", lead, cmp.Or(names[odd], "an invisible character"), odd)
	}
	return ""
}
