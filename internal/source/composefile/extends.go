package composefile

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"tutti/internal/text"
)

// catalog is the definitions of one file, as `extends` sees them.
type catalog struct {
	file        string
	section     string
	definitions tree
	origins     origins
	// last has those of the last document alone, whose !reset and !override hold against a base.
	last origins
	// depths says how long a chain lies behind each definition that has been extended.
	depths map[string]int
}

// link is a definition in a chain of extends.
type link struct {
	catalog *catalog
	name    string
}

func (r *reader) extendAll(sc *scope, d *document, own tree) error {
	last := d.origins()
	for _, section := range sections[:2] {
		c := &catalog{d.source.path, section, treeAt(own, section), r.origins, last, map[string]int{}}
		for name := range sorted(c.definitions) {
			if err := r.extend(sc, link{c, name}, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// extend replaces a definition by its merge over the one that it extends. chain lists those that wait for it.
func (r *reader) extend(sc *scope, l link, chain []link) error {
	c := l.catalog
	service := treeAt(c.definitions, l.name)
	if _, extends := service["extends"]; !extends {
		return nil
	}
	at := path{c.section, l.name}
	const tooLong = "this chain is more than %d long; extend a common base instead"
	if start := slices.Index(chain, l); start >= 0 {
		return c.origins.errorf(at.to("extends"), "these services extend each other: %s; remove one of the links", describeLinks(append(chain[start:], l)))
	}
	if len(chain) >= MaxDepth {
		return c.origins.errorf(at.to("extends"), tooLong, MaxDepth)
	}
	base, err := r.findBase(sc, c, service["extends"], at.to("extends"))
	if err != nil {
		return err
	}
	if err := r.extend(sc, base, append(chain, l)); err != nil {
		return err
	}
	if c.depths[l.name] = base.catalog.depths[base.name] + 1; c.depths[l.name] > MaxDepth {
		return c.origins.errorf(at.to("extends"), tooLong, MaxDepth)
	}

	inherited := clone(nest(at, base.catalog.definitions[base.name]))
	c.last.dropResets(treeAt(inherited, c.section, l.name), owner{"services", l.name})
	delete(service, "extends")
	merged, err := r.overlay(inherited, nest(at, service), c.origins)
	if err != nil {
		return err
	}
	c.definitions[l.name] = treeAt(merged, c.section)[l.name]
	c.origins.inherit(owner{c.section, l.name}, base.catalog.origins[owner{base.catalog.section, base.name}])
	return nil
}

// inherit puts a base's layers just beneath a definition's latest.
func (o origins) inherit(by owner, base []layer) {
	o[by] = slices.Insert(slices.Clone(o[by]), max(0, len(o[by])-1), base[max(0, len(base)-MaxDepth):]...)
}

func describeLinks(links []link) string {
	names := make([]string, len(links))
	for i, l := range links {
		if names[i] = l.name; l.catalog != links[0].catalog {
			names[i] += " (" + shortPath(l.catalog.file) + ")"
		}
	}
	return strings.Join(names, " -> ")
}

func (r *reader) findBase(sc *scope, c *catalog, extends any, at path) (link, error) {
	name, ok := extends.(string)
	if !ok {
		name, ok = treeAt(extends)["service"].(string)
	}
	file, named := treeAt(extends)["file"].(string)
	if !ok || !named && treeAt(extends)["file"] != nil {
		return link{}, c.origins.errorf(at, "must be a service's name, or {service: NAME, file: PATH}")
	}
	base := link{c, name}
	if named {
		var err error
		if base.catalog, err = r.readCatalog(sc, file, c.origins, at.to("file")); err != nil {
			return link{}, c.origins.cutting(at, err)
		}
	}
	if _, ok := base.catalog.definitions[name]; !ok {
		return link{}, base.catalog.origins.wanting(c.origins.errorf(at.to(entry("service")), "%s has no service %q%s",
			shortPath(base.catalog.file), name, text.Suggest(name, sortedKeys(base.catalog.definitions))), path{base.catalog.section, name})
	}
	return base, nil
}

// readCatalog reads a file for its services. They need not be whole, so only the result of extending one
// is validated.
func (r *reader) readCatalog(sc *scope, name string, where origins, at path) (*catalog, error) {
	file, err := r.fileNamed(sc.dir, name, true)
	if err != nil {
		return nil, cmp.Or(r.ctx.Err(), where.errorf(at, "%v", err))
	}
	if c, ok := sc.extended[file]; ok {
		return c, nil
	}
	documents, err := r.documents(file, where, at)
	if err != nil {
		return nil, err
	}
	c := &catalog{file: file, section: "services", origins: origins{}, depths: map[string]int{}}
	model := tree{}
	for _, d := range documents {
		own, err := r.expand(sc, d)
		if err != nil {
			return nil, err
		}
		c.origins.add(d)
		c.last = d.origins()
		dropResets(model, d.root)
		if err := r.merge(model, own, c.origins, false); err != nil {
			return nil, err
		}
	}
	if err := c.origins.run(model, resolvePaths(relative(sc.dir, filepath.Dir(file))).run); err != nil {
		return nil, err
	}
	c.definitions = treeAt(model, "services")
	sc.extended[file] = c
	return c, nil
}
