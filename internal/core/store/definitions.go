package store

// EachDefinition visits the JSON of all that the stacks run, may run again or are about to: their services, revisions,
// resources and unfinished requests. One query reads them, so a request that becomes a revision meanwhile is not missed.
func (s *Store) EachDefinition(visit func(json []byte)) error {
	found, err := s.db.Query(`
		WITH released AS (SELECT id, coalesce(body ->> 'released_at', 0) AS number FROM stacks)
		SELECT body FROM stacks WHERE NOT coalesce(body ->> 'down' AND body ->> 'released_at' >= body ->> 'down_at' AND body -> 'app' IS NULL, FALSE)
		UNION ALL SELECT body FROM services
		UNION ALL SELECT specs FROM revisions LEFT JOIN released ON released.id = stack WHERE revisions.number > coalesce(released.number, 0)
		UNION ALL SELECT request FROM operations WHERE request IS NOT NULL
		UNION ALL SELECT body FROM notes WHERE key LIKE ? || '%'`, ProvisionPrefix)
	if err != nil {
		return s.explain(err)
	}
	defer found.Close()
	for found.Next() {
		var json []byte
		if err := found.Scan(&json); err != nil {
			return s.explain(err)
		}
		visit(json)
	}
	return s.explain(found.Err())
}
