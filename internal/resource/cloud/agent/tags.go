package agent

import (
	"regexp"

	"tutti/internal/resource/cloud"
)

// tags are an S3 bucket's, or the labels of one in Cloud Storage. They are all the proof of whose it is.
type tags map[string]string

const (
	stackTag   = "tutti-stack"
	serviceTag = "tutti-service"
	placeTag   = "tutti-place"
	makerTag   = "tutti-maker"
)

func tagsOf(owner cloud.Owner) tags {
	t := tags{stackTag: tagValue(owner.Stack), serviceTag: tagValue(owner.Service), placeTag: tagValue(owner.Place)}
	if owner.Person != "" {
		t[makerTag] = shortDigest(owner.Person)
	}
	return t
}

// madeByAnother is true of a colleague's bucket, whose stack has the same name.
func (t tags) madeByAnother(owner cloud.Owner) bool {
	return t[makerTag] != "" && t[makerTag] != tagsOf(owner)[makerTag]
}

// claim leaves the service out, so that one which is renamed keeps the bucket that it names.
func (t tags) claim(owner cloud.Owner) bool {
	return t[stackTag] == tagValue(owner.Stack) && t[placeTag] == tagValue(owner.Place)
}

var notInLabel = regexp.MustCompile(`[^a-z0-9_-]`)

// tagValue fits text to Google's rules, which are the stricter, and keeps different texts apart.
func tagValue(s string) string {
	const longest = 63
	fitted := notInLabel.ReplaceAllString(s, "_")
	if fitted == s && len(s) <= longest {
		return s
	}
	suffix := "-" + shortDigest(s)
	return fitted[:min(len(fitted), longest-len(suffix))] + suffix
}
