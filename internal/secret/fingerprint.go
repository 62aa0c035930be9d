package secret

import (
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"strings"
)

// Fingerprint finds a secret in a text without holding it, and so may go to disk where the secret may not. Like any
// hash of a password, it lets its reader test guesses.
type Fingerprint struct {
	// Start is a short hash of the first bytes, which tells where in a text the sum is worth taking.
	Start  uint16 `json:"start"`
	Length int    `json:"length"`
	Spaced bool   `json:"spaced,omitempty"`
	Salt   string `json:"salt"`
	Sum    []byte `json:"sum"`
}

// startOf hashes the first stack.ShortestSecret bytes. It is stored, and so must not change.
func startOf(s string) uint16 {
	const spread = 2654435761 // Knuth's multiplier
	return uint16((uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24) * spread >> 16)
}

func sumOf(salt, s string) []byte {
	sum := sha256.Sum256([]byte(salt + s))
	return sum[:12]
}

func (f Fingerprint) matches(s string) bool {
	return len(s) == f.Length && startOf(s) == f.Start && slices.Equal(sumOf(f.Salt, s), f.Sum)
}

// NewFingerprints returns those of the values that known lacks.
func NewFingerprints(values Values, known []Fingerprint) (added []Fingerprint) {
	for _, form := range formsOf(values) {
		if !slices.ContainsFunc(known, func(f Fingerprint) bool { return f.matches(form) }) {
			salt := rand.Text()[:12]
			added = append(added, Fingerprint{startOf(form), len(form), strings.Contains(form, " "), salt, sumOf(salt, form)})
		}
	}
	return added
}
