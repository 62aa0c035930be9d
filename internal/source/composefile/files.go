package composefile

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"slices"
	"strconv"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/host/filestore"
	"tutti/internal/stack"
)

// fileUse is a service's use of a config or a secret, with the definition that it names.
type fileUse struct {
	section string
	types.FileReferenceConfig
	source types.FileObjectConfig
}

// fileUses lists them in the order of the service's Files.
func (l *Loaded) fileUses(s *stack.Service) (uses []fileUse) {
	for _, use := range s.Compose.Configs {
		uses = append(uses, fileUse{"configs", types.FileReferenceConfig(use), types.FileObjectConfig(l.project.Configs[use.Source])})
	}
	for _, use := range s.Compose.Secrets {
		uses = append(uses, fileUse{"secrets", types.FileReferenceConfig(use), types.FileObjectConfig(l.project.Secrets[use.Source])})
	}
	return uses
}

func (b *builder) file(s *stack.Service, use fileUse) (_ stack.File, err error) {
	section, source := use.section, use.source
	file := stack.File{Secret: section == "secrets", Name: use.Source, Path: source.File, Mode: 0o444}
	file.Target = stack.FileTarget(use.FileReferenceConfig, file.Secret)
	at := path{section, use.Source}
	if err := b.checkSource(at, source); err != nil {
		return file, err
	}
	if file.Path != "" {
		// The ids stay out of a File that has a Path, and so out of its digest. The service's own definition has them.
		if err := b.setAccess(new(file), s.Name, use); err != nil {
			return file, err
		}
		info, err := b.options.sandbox.stat(file.Path)
		if errors.Is(err, fs.ErrNotExist) && b.options.ToRun && b.options.sandbox == nil && b.awaitsJob(s.Name) {
			file.Digest = stack.Later
			return file, nil
		}
		if (use.UID != "" || use.GID != "" || use.Mode != nil) && s.Kind() == stack.Container && err == nil && (s.Compose.ReadOnly || info.IsDir() || s.MayMountAbove(file.Target)) {
			b.notices = append(b.notices, stack.Notice{
				Service: s.Name,
				Field:   section + "." + use.Source,
				Message: "uid, gid and mode are ignored, since a folder, a file inside another mount, and any file of a read_only service is bind-mounted; set them on " + shortPath(file.Path) + " itself",
			})
		}
		if b.digests[file.Path] == "" {
			if b.digests[file.Path], err = viaDisk(b.options.sandbox, file.Path, filestore.Digest); err != nil {
				return file, b.origins.errorf(at.to("file"), "%s: %v", b.options.sandbox.shown(file.Path), plainFileError(err))
			}
		}
		file.Digest = b.digests[file.Path]
		return file, nil
	}

	key := at.String()
	if b.digests[key] == "" {
		sum := sha256.Sum256([]byte(source.Content))
		b.digests[key] = hex.EncodeToString(sum[:])
	}
	file.Content, file.Digest = source.Content, b.digests[key]
	err = b.setAccess(&file, s.Name, use)
	return file, err
}

// awaitsJob reports whether a selected job completes before a service starts, and so may write its files.
func (l *Loaded) awaitsJob(service string) bool {
	return slices.ContainsFunc(sortedKeys(stack.Reach([]string{service}, l.dependencies)), func(name string) bool {
		return slices.ContainsFunc(l.dependencies(name), func(job string) bool {
			return l.isSelected(job) && l.project.Services[name].DependsOn[job].Condition == types.ServiceConditionCompletedSuccessfully
		})
	})
}

// setAccess gives a file the owner and mode that its service asks for.
func (l *Loaded) setAccess(file *stack.File, service string, use fileUse) (err error) {
	if use.Mode != nil {
		file.Mode = int64(*use.Mode)
	}
	at := servicePath(service, use.section, entry(file.Name))
	if file.UID, err = l.numericID(at.to("uid"), use.UID); err == nil {
		file.GID, err = l.numericID(at.to("gid"), use.GID)
	}
	return err
}

func (b *builder) checkSource(at path, source types.FileObjectConfig) error {
	var swarmOnly string
	switch _, set := b.Env[source.Environment]; {
	case bool(source.External):
		swarmOnly = "external"
	case source.Driver != "":
		swarmOnly = "driver"
	case source.TemplateDriver != "":
		swarmOnly = "template_driver"
	case source.Environment != "" && source.Content == "" && !set:
		return b.origins.errorf(at.to("environment"), "the variable %s is not set; set it in the environment or in .env", source.Environment)
	default:
		return nil
	}
	return b.origins.errorf(at.to(swarmOnly), "only Swarm has this; use `file` or `environment` instead")
}

func (l *Loaded) numericID(at path, id string) (int, error) {
	n, err := strconv.Atoi(cmp.Or(id, "0"))
	if err != nil || n < 0 {
		return 0, l.origins.errorf(at, "%q is not an id; write the number, as in \"1000\"", id)
	}
	return n, nil
}
