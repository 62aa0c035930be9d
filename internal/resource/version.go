package resource

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"tutti/internal/stack"
)

// splitImage returns an image's repository, as Docker Hub's official ones are usually written, and its tag.
func splitImage(image string) (repository, tag string) {
	repository, _, _ = strings.Cut(image, "@")
	if i := strings.LastIndex(repository, ":"); i > strings.LastIndex(repository, "/") {
		repository, tag = repository[:i], repository[i+1:]
	}
	return strings.TrimPrefix(strings.TrimPrefix(repository, "docker.io/"), "library/"), tag
}

// OfficialType returns the built-in type whose official image this is, or "".
func OfficialType(image string) string {
	if repository, _ := splitImage(image); servers[repository].major != "" {
		return repository
	}
	return ""
}

var postgresImage = regexp.MustCompile(`^(postgres|postgis|pgvector|timescaledb)$`)

// IsPostgres reports whether an image is the official Postgres, or one that is known to be built on it.
func IsPostgres(image string) bool {
	repository, _ := splitImage(image)
	return postgresImage.MatchString(path.Base(repository))
}

var (
	leadingMajor = regexp.MustCompile(`^\d+`)
	// An image of another name has its own numbers, as in pgvector:0.8-pg17 and postgis:17-3.5.
	postgresMajor = regexp.MustCompile(`(?:pg|^)(9\.\d|[12]\d)\b`)
)

// MajorOf returns the major version of a type's server that an image's name tells, or "".
func MajorOf(kind, image string) string {
	_, tag := splitImage(image)
	if kind == Postgres && (IsPostgres(image) || strings.Contains(tag, "pg")) {
		if all := postgresMajor.FindAllStringSubmatch(tag, -1); all != nil {
			return all[len(all)-1][1]
		}
	}
	if OfficialType(image) == kind {
		return leadingMajor.FindString(tag)
	}
	return ""
}

// Floats reports whether an image is an official server's with no version, so that a pull may bring a new major.
func Floats(image string) bool {
	kind := OfficialType(image)
	return kind != "" && MajorOf(kind, image) == "" && !strings.Contains(image, "@")
}

// variantOf returns the part of a floating image's tag that names its base, such as alpine.
func variantOf(image string) string {
	_, tag := splitImage(image)
	return strings.TrimPrefix(tag, "latest")
}

// AtMajor returns a floating image held at a major version. With none it returns it as it is.
func AtMajor(image, major string) string {
	if major == "" {
		return image
	}
	return OfficialType(image) + ":" + strings.TrimSuffix(major+"-"+variantOf(image), "-")
}

// ForNewData returns the image that a server with no data yet runs.
func ForNewData(image string) string {
	if !Floats(image) {
		return image
	}
	return AtMajor(image, servers[OfficialType(image)].major)
}

// Following returns the image that stands for a floating one where another has served the data, whose major version
// is given if it is known. It returns "" if the other tells nothing.
func Following(floating, last, major string) string {
	kind := OfficialType(floating)
	major = cmp.Or(MajorOf(kind, last), major)
	switch official := OfficialType(last) == kind; {
	case official && (variantOf(floating) == "" || Floats(last) && variantOf(floating) == variantOf(last)):
		return last // whose base counts too: Alpine sorts text differently, and has other users
	case official || major != "":
		return AtMajor(floating, major)
	}
	return ""
}

// AskMajor prints the major version of a running server.
func AskMajor(kind string) Script {
	return Script{Command: []string{"sh", "-c", servers[kind].askMajor}}
}

// SetImage names a service's image.
func SetImage(s *stack.Service, image string) { s.Image, s.Compose.Image = image, image }
