package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// These limits hold after a file's aliases are expanded.
const (
	maxNodes        = 200_000
	maxKeySize      = 1024
	maxDepth        = 64
	maxExpandedSize = 16 << 20
)

// parseYAML flattens a file. With an error, the values are nil unless they are all there.
func parseYAML(path string, data []byte) (values, error) {
	w, all := walker{path: path}, values{}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for documents := 0; !w.stopped; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return all, w.err
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w%s", path, err, hint(data))
		}
		switch root := document.Content[0]; {
		case root.Tag == "!!null":
		case root.Kind != yaml.MappingNode:
			w.stop(root, "want lines of the form key: value%s", hint(data))
		case documents > 0:
			w.stop(root, "a second document is not read; give a profile a file of its own")
		default:
			documents++
			w.walk(all, "", root, 0, false)
		}
	}
	return nil, w.err
}

// A walker flattens a YAML document.
type walker struct {
	path        string
	nodes, size int
	stopped     bool
	err         error
}

func (w *walker) fail(node *yaml.Node, format string, args ...any) {
	w.err = errors.Join(w.err, fmt.Errorf("%s:%d: %s", w.path, node.Line, fmt.Sprintf(format, args...)))
}

// stop fails with a mistake that leaves the rest of the file unread.
func (w *walker) stop(node *yaml.Node, format string, args ...any) {
	w.stopped, w.err = true, nil
	w.fail(node, format, args...)
}

// admit counts a node against the limits.
func (w *walker) admit(key string, node *yaml.Node, depth int) bool {
	switch w.nodes, w.size = w.nodes+1, w.size+len(key)+len(node.Value); {
	case w.stopped:
	case len(key) > maxKeySize:
		w.stop(node, "the key %.40s… has more than %d bytes", key, maxKeySize)
	case w.nodes > maxNodes || w.size > maxExpandedSize || depth > maxDepth:
		w.stop(node, "with its aliases expanded, a configuration file has at most %d values and %d bytes, nested %d deep",
			maxNodes, maxExpandedSize, maxDepth)
	}
	return !w.stopped
}

// walk stores node under key. What is merged in with << yields to what is there.
func (w *walker) walk(into values, key string, node *yaml.Node, depth int, merged bool) {
	switch {
	case !w.admit(key, node, depth):
	case node.Kind == yaml.AliasNode:
		w.walk(into, key, node.Alias, depth+1, merged)
	case node.Kind == yaml.MappingNode && len(node.Content) > 0:
		w.walkMapping(into, key, node, depth, merged)
	case into[key] == nil:
		into[key] = w.value(key, node)
		for i, item := range node.Content {
			w.walk(into[key].items, join(key, strconv.Itoa(i)), item, depth+1, merged)
		}
	case !merged:
		w.fail(node, "%s is set twice; keep one", key)
	}
}

func (w *walker) value(key string, node *yaml.Node) *Value {
	v := &Value{Text: node.Value, Place: fmt.Sprintf("%s:%d, key %s", w.path, node.Line, key)}
	switch {
	case node.Kind == yaml.SequenceNode:
		v.items, v.length = values{}, len(node.Content)
	case node.Kind == yaml.MappingNode || node.Tag == "!!null":
		if v.empty = true; v.Text != "" {
			v.Err = fmt.Errorf("YAML reads %s as no value; leave the key out, or put the text in quotes", v.Text)
		}
	case !strings.HasPrefix(node.Tag, "!!"):
		v.Err = fmt.Errorf("if %s is text, put the value in quotes", node.Tag)
	case node.Style == 0 && strings.TrimLeft(v.Text, "“‘„") != v.Text && strings.TrimRight(v.Text, "”’“") != v.Text:
		v.Err = fmt.Errorf(`%s has typographic quotes; write " or '`, v.Text)
	case node.Style == 0 && oddEnds(v.Text) != "":
		v.Err = fmt.Errorf("%s; remove that, or put the text in quotes", unseenIn("the value begins or ends with", oddEnds(v.Text)))
	}
	return v
}

func (w *walker) walkMapping(into values, key string, node *yaml.Node, depth int, merged bool) {
	var bases []*yaml.Node
	for i := 0; i < len(node.Content) && !w.stopped; i += 2 {
		switch name, value := node.Content[i], node.Content[i+1]; {
		case name.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			bases = append(bases, value.Content...)
		case name.Tag == "!!merge":
			bases = append(bases, value)
		case name.Kind == yaml.ScalarNode && (oddEnds(name.Value) != "" || strings.ContainsAny(name.Value, "\x00\u00a0")):
			w.stop(name, "the key %+q %s; remove it, or type a plain space", name.Value, unseenIn("has", name.Value))
		case name.Kind == yaml.ScalarNode:
			dots := strings.Count(name.Value, ".") // each begins a section
			w.nodes += dots
			w.walk(into, join(key, name.Value), value, depth+1+dots, merged)
		case w.admit(key, name, depth):
			w.fail(name, "a key in %s is not plain text; if this is a value, put it in quotes", key)
		}
	}
	for _, base := range bases {
		switch base = cmp.Or(base.Alias, base); {
		case !w.admit(key, base, depth):
		case base.Kind == yaml.MappingNode:
			w.walkMapping(into, key, base, depth+1, true)
		default:
			w.fail(base, "<< takes a section, or a list of sections")
		}
	}
}
