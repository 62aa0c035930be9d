package secret

import (
	"cmp"
	"slices"
	"strings"

	"tutti/internal/stack"
)

// Hider is the one place where known secrets are found in a text. It finds them as they are, and also escaped, encoded
// or cut short. It guesses at nothing but URLs, so it is fast enough for logs.
type Hider struct {
	// starts has a bit for each key of needles, which spares most places in a text the look in the map.
	starts  [1 << 16 / 64]uint64
	needles map[uint16][]needle
	longest int
}

// needle is one form of a secret: its text, or only a fingerprint of that.
type needle struct {
	Fingerprint
	text string
}

// NewHider hides values, and those of which only fingerprints are left.
func NewHider(values []string, remembered ...Fingerprint) *Hider {
	h := &Hider{needles: map[uint16][]needle{}}
	for _, form := range formsOf(values) {
		h.add(needle{Fingerprint{Start: startOf(form), Length: len(form)}, form})
	}
	for _, fingerprint := range remembered {
		known := func(n needle) bool { return n.text != "" && fingerprint.matches(n.text) }
		if fingerprint.Length >= stack.ShortestSecret && !slices.ContainsFunc(h.needles[fingerprint.Start], known) {
			h.add(needle{Fingerprint: fingerprint})
		}
	}
	return h
}

func (h *Hider) add(n needle) {
	h.starts[n.Start/64] |= 1 << (n.Start % 64)
	h.needles[n.Start], h.longest = append(h.needles[n.Start], n), max(h.longest, n.Length)
}

// Replace hides the whole values alone, for a text of which nothing else may be missing.
func (h *Hider) Replace(s string) string { return blot(s, h.find(s, false)) }

// Hide also hides the beginning of a value where the text was cut short, and the passwords of URLs.
func (h *Hider) Hide(s string) string {
	// A long text may have met a limit of size that leaves no mark, as a recorded body does.
	return hideURLs(blot(s, append(h.find(s, len(s) > Longest), h.beforeEllipses(s)...)))
}

// Changes hides the values of the changes that hold a secret, whatever field it was put into.
func (h *Hider) Changes(changes []stack.Change) []stack.Change {
	hidden := slices.Clone(changes)
	for i, change := range hidden {
		if len(h.find(change.From+"\n"+change.To, false)) > 0 {
			hidden[i] = change.Hidden()
		}
	}
	return hidden
}

func (h *Hider) beforeEllipses(s string) (found []span) {
	const ellipsis = "…"
	for from := 0; ; {
		length := strings.Index(s[from:], ellipsis)
		if length < 0 {
			return found
		}
		for _, cut := range h.find(s[from:from+length], true) {
			found = append(found, span{from + cut.from, from + cut.to})
		}
		from += length + len(ellipsis)
	}
}

// span is a part of a text, in bytes.
type span struct{ from, to int }

// find returns where the values are. With open, the text may go on, so that the beginning of one at its end counts.
func (h *Hider) find(s string, open bool) []span {
	const layers = 2 // as in JSON within JSON, or a URL within JSON
	if len(h.needles) == 0 {
		return nil
	}
	return h.findBeneath(s, open, layers)
}

func (h *Hider) findBeneath(s string, open bool, layers int) (found []span) {
	for i := 0; i+stack.ShortestSecret <= len(s); i++ {
		start := startOf(s[i:])
		if h.starts[start/64]&(1<<(start%64)) == 0 {
			continue
		}
		for _, n := range h.needles[start] {
			if end := i + n.Length; end <= len(s) && n.is(s[i:end]) {
				found = append(found, span{i, end})
			} else if end > len(s) && open && n.mayBeginWith(s[i:]) {
				found = append(found, span{i, len(s)})
			}
		}
	}
	if layers == 0 {
		return found
	}
	for _, e := range escapings {
		decoded, origins := e.decode(s, open)
		if origins == nil {
			continue
		}
		for _, inner := range h.findBeneath(decoded, open, layers-1) {
			found = append(found, span{origins[inner.from], origins[inner.to]})
		}
	}
	return found
}

func (n needle) is(s string) bool { return n.text == s || n.text == "" && n.matches(s) }

// mayBeginWith is asked only where the starts agree. A fingerprint tells little more, and so errs towards hiding.
func (n needle) mayBeginWith(s string) bool {
	if n.text != "" {
		return strings.HasPrefix(n.text, s)
	}
	return !strings.Contains(s, "\n") && (n.Spaced || !strings.Contains(s, " "))
}

// blot puts one mark in place of each run of spans that overlap.
func blot(s string, spans []span) string {
	if len(spans) == 0 {
		return s
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var out strings.Builder
	done := 0
	for _, next := range spans {
		if next.from >= done {
			out.WriteString(s[done:next.from])
			out.WriteString(stack.Hidden)
		}
		done = max(done, next.to)
	}
	return out.String() + s[done:]
}

// Stream hides secrets in one stream of output, whose lines may come in pieces. The zero value is ready to use.
type Stream struct {
	// begun is the end of the line so far.
	begun string
}

// Hide returns the next piece at once. Of a secret that is cut in two, at most the first three bytes show.
func (s *Stream) Hide(h *Hider, piece string) string {
	line, open := s.begun+piece, !strings.HasSuffix(piece, "\n")
	found := append(h.find(line, open), h.beforeEllipses(line)...)
	if s.begun != "" || open {
		found = append(found, urlPasswordsIn(line)...)
	}
	var inPiece []span
	for _, one := range found {
		if one.to > len(s.begun) {
			inPiece = append(inPiece, span{max(0, one.from-len(s.begun)), one.to - len(s.begun)})
		}
	}
	const longestEscape = len(`\u0000`)
	if s.begun = ""; open {
		s.begun = strings.Clone(line[max(0, len(line)-max(Longest, longestEscape*h.longest)):])
	}
	return hideURLs(blot(piece, inPiece))
}
