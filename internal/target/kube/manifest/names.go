package manifest

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// maxName is the length of a DNS label, which also bounds a label's value and a Job's name.
const maxName = 63

func isLabel(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

func isObjectName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

// isServiceName is stricter than isLabel: the first character is a letter.
func isServiceName(name string) bool { return len(validation.IsDNS1035Label(name)) == 0 }

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

func shortDigest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:3])
}

// fold makes a DNS label of any text, and leaves one as it is.
func fold(name string) string {
	folded := strings.Trim(strings.Map(func(r rune) rune {
		if isAlphanumeric(r) {
			return r
		}
		return '-'
	}, strings.ToLower(name)), "-")
	if folded == "" || len(folded) > maxName {
		return withSuffix(folded, shortDigest(name))
	}
	return folded
}

// withSuffix joins two parts into a DNS label. Where the first must be cut, a digest of it keeps the result apart.
func withSuffix(base, suffix string) string {
	if len(base)+1+len(suffix) > maxName {
		suffix = shortDigest(base) + "-" + suffix
		base = strings.TrimRight(base[:maxName-1-len(suffix)], "-")
	}
	return strings.TrimPrefix(base+"-"+suffix, "-")
}

// objectName is the name of a claim, a ConfigMap or a Secret for one in the file.
func objectName(name string) string {
	if isObjectName(name) {
		return name
	}
	return fold(name)
}

// asWord returns text that may be a label's value or a key in a Secret. Other text gets a stand-in of its own.
func asWord(text string) string {
	if text != "" && len(validation.IsValidLabelValue(text)) == 0 {
		return text
	}
	return withSuffix(fold(text), shortDigest(text))
}

func renameTo(name string) string {
	folded := fold(name)
	if !isServiceName(folded) {
		folded = fold("s" + folded)
	}
	return "rename it, as in " + folded + ": at most 63 lower-case letters, digits and hyphens, starting with a letter"
}

// namesake returns the name of the object for a volume, config or secret, which no other of its kind may fold to.
func (s *service) namesake(section, name string, declared []string) string {
	folded := objectName(name)
	for _, other := range declared {
		if other != name && objectName(other) == folded {
			s.noteTop(true, section+"."+max(name, other), "it and %s would both be named %s on a cluster; rename one of them", min(name, other), folded)
		}
	}
	return folded
}
