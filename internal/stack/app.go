package stack

import (
	"maps"
	"slices"
)

// App says what a stack was installed from, and with which answers.
type App struct {
	Name    string `json:"name"`
	Catalog string `json:"catalog"`
	// Origin is the catalog's folder or URL, without credentials.
	Origin string `json:"origin,omitempty"`
	// Digest covers the app's files.
	Digest string `json:"digest"`
	// Answers may be shown and committed. Secrets holds the other answers, and all that was generated.
	Answers map[string]string `json:"answers,omitempty"`
	Secrets map[string]string `json:"secrets,omitempty"`
	// Ports are those of this machine that the app has been told it is reached on, by SERVICE.ENDPOINT.
	Ports map[string]int `json:"ports,omitempty"`
	// Privileges are what it needs consent for. Consent is personal, so they never leave this machine.
	Privileges []Privilege `json:"privileges,omitempty"`
	// Revisions holds the answers that each was made with, secret or not, for a rollback to restore.
	Revisions map[int]Answers `json:"revisions,omitempty"`

	// Source is the file or folder that the app was read from. It and the rest matter only to one request.
	Source string `json:"source,omitempty"`
	// Basis is the Fingerprint of the answers that these were made from.
	Basis string `json:"basis,omitempty"`
	// Unapproved lists the privileges that still need consent. No operation begins with any.
	Unapproved []Privilege `json:"unapproved,omitempty"`
}

// Answers are an App's at one time.
type Answers struct {
	Open    map[string]string `json:"open,omitempty"`
	Secrets map[string]string `json:"secrets,omitempty"`
}

// AtRevision returns a copy that has noted the answers of a new revision, and forgotten those of revisions that are
// gone. A rollback takes up the earlier answers. It keeps the secrets that came later, which data may depend on.
func (a *App) AtRevision(added Revision, kept []Revision) *App {
	next := *a
	if earlier, known := a.Revisions[added.RollbackOf]; known {
		next.Answers, next.Secrets = earlier.Open, map[string]string{}
		maps.Copy(next.Secrets, a.Secrets)
		maps.DeleteFunc(next.Secrets, func(name, _ string) bool { return earlier.Open[name] != "" })
		maps.Copy(next.Secrets, earlier.Secrets)
	}
	next.Revisions = map[int]Answers{added.Number: {next.Answers, next.Secrets}}
	for _, revision := range kept {
		if answers, known := a.Revisions[revision.Number]; known && revision.Number != added.Number {
			next.Revisions[revision.Number] = answers
		}
	}
	return &next
}

// Privilege is something that an app may do only with consent.
type Privilege struct {
	// Service is empty for what concerns the app as a whole.
	Service string `json:"service,omitempty"`
	// What is the matter of the consent. Detail may change without a new one.
	What   string `json:"what"`
	Detail string `json:"detail,omitempty"`
}

func (p Privilege) String() string {
	line := p.What
	if p.Service != "" {
		line = p.Service + " " + line
	}
	if p.Detail != "" {
		line += ": " + p.Detail
	}
	return line
}

// FullName is the app's name with its catalog's.
func (a *App) FullName() string { return a.Catalog + "/" + a.Name }

// Values returns all the answers, secret or not. a may be nil.
func (a *App) Values() map[string]string {
	values := map[string]string{}
	maps.Copy(values, Value(a).Answers)
	maps.Copy(values, Value(a).Secrets)
	return values
}

// AllSecrets lists those of all its revisions. a may be nil.
func (a *App) AllSecrets() []string {
	secrets := slices.Collect(maps.Values(Value(a).Secrets))
	for _, answers := range Value(a).Revisions {
		secrets = slices.AppendSeq(secrets, maps.Values(answers.Secrets))
	}
	return secrets
}

// ShortestSecret keeps a value such as "1" or "yes" from blotting out half of what is shown.
const ShortestSecret = 4

// Fingerprint is equal for equal answers. It is as secret as they are.
func (a *App) Fingerprint() string {
	if a == nil {
		return ""
	}
	return DigestOf(a.Values())
}

// Kept returns what outlasts a request.
func (a *App) Kept() *App {
	kept := *a
	kept.Source, kept.Basis, kept.Unapproved = "", "", nil
	return &kept
}

// WithPrivileges returns a copy with other privileges, or nil for nil.
func (a *App) WithPrivileges(privileges []Privilege) *App {
	if a == nil {
		return nil
	}
	changed := *a
	changed.Privileges = privileges
	return &changed
}
