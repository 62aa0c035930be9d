package tritontest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have left
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	reply(w, status, map[string]string{"code": code, "message": message})
}

// CloudAPI returns its handler, for a test that serves it in another way.
func (d *DataCentre) CloudAPI() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /"+Account+"/machines", d.listMachines)
	routes.HandleFunc("/"+Account+"/machines/{id}", d.oneMachine)
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, http.StatusNotFound, "ResourceNotFound", r.URL.Path+" does not exist")
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.requests = append(d.requests, r.Method+" "+r.URL.RequestURI())
		switch problem := d.verify(r); {
		case problem != "":
			refuse(w, http.StatusUnauthorized, "InvalidCredentials", problem)
		case !strings.ContainsAny(r.Header.Get("Accept-Version"), "89"):
			refuse(w, http.StatusBadRequest, "InvalidVersion", "that version is not served")
		case d.faults.Throttled > 0:
			d.faults.Throttled--
			refuse(w, http.StatusTooManyRequests, "TooManyRequests", "over the request rate")
		default:
			routes.ServeHTTP(w, r)
		}
	})
}

// listMachines gives the newest first. Its count is that of the page, and not of all.
func (d *DataCentre) listMachines(w http.ResponseWriter, r *http.Request) {
	query, now := r.URL.Query(), time.Now()
	limit, _ := strconv.Atoi(query.Get("limit"))
	offset, _ := strconv.Atoi(query.Get("offset"))
	limit = min(cmp.Or(limit, 1000), cmp.Or(d.faults.PageSize, 1000))
	if d.faults.BrokenFrom > 0 && offset >= d.faults.BrokenFrom {
		refuse(w, http.StatusInternalServerError, "InternalError", "VMAPI is away")
		return
	}
	all := []Machine{}
	for _, id := range slices.Backward(d.order) {
		m, shown := d.shown(id, now)
		if ended := m.State == "deleted" || m.State == "failed"; shown && (!ended || query.Get("tombstone") != "") && !slices.Contains(d.faults.Unlisted, id) {
			all = append(all, m)
		}
	}
	page := all[min(offset, len(all)):min(offset+limit, len(all))]
	w.Header().Set("X-Query-Limit", strconv.Itoa(limit))
	w.Header().Set("X-Resource-Count", strconv.Itoa(len(page)))
	if d.faults.ShortPages {
		page = page[:len(page)/2]
	}
	reply(w, http.StatusOK, page)
}

func (d *DataCentre) oneMachine(w http.ResponseWriter, r *http.Request) {
	id, action := r.PathValue("id"), r.URL.Query().Get("action")
	m, shown := d.shown(id, time.Now())
	switch {
	case !shown:
		refuse(w, http.StatusNotFound, "ResourceNotFound", "no such machine")
	case m.State == "deleted":
		reply(w, http.StatusGone, m)
	case r.Method == http.MethodGet:
		reply(w, http.StatusOK, m)
	case m.State == "failed" || m.State == "provisioning":
		refuse(w, http.StatusConflict, "InvalidState", "the machine is not provisioned")
	case r.Method == http.MethodDelete && m.Protected:
		refuse(w, http.StatusConflict, "CannotDestroyMachine", "the machine has deletion_protection")
	case r.Method == http.MethodDelete:
		d.act(id, "delete", "deleted")
		w.WriteHeader(http.StatusNoContent)
	case r.Method == http.MethodPost && action == "stop":
		d.act(id, action, "stopping", "stopped")
		w.WriteHeader(http.StatusAccepted)
	case r.Method == http.MethodPost && action == "start":
		d.act(id, action, "ready", "running")
		w.WriteHeader(http.StatusAccepted)
	default:
		refuse(w, http.StatusConflict, "InvalidArgument", "no such action")
	}
}

// act returns before the action is done, as CloudAPI's jobs do.
func (d *DataCentre) act(id, action string, states ...string) {
	if d.engine == nil || !d.engine.act(id, action) {
		d.pass(id, states...)
	}
}
