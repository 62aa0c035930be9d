package composefile

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// composeOrder is the order in which Compose 5.5 prints a service's keys. Its compose-go is older than ours, which has
// sorted them into groups. Scripts compare that output with a saved one.
var composeOrder = strings.Fields(`profiles annotations attach build develop blkio_config cap_add cap_drop cgroup_parent cgroup cpu_count cpu_percent
	cpu_period cpu_quota cpu_rt_period cpu_rt_runtime cpus cpuset cpu_shares command configs container_name credential_spec depends_on deploy
	device_cgroup_rules devices dns dns_opt dns_search dockerfile domainname entrypoint provider environment env_file expose extends external_links
	extra_hosts group_add gpus hostname healthcheck image init ipc isolation labels label_file links logging log_driver log_opt mem_limit
	mem_reservation memswap_limit mem_swappiness mac_address models net network_mode networks oom_kill_disable oom_score_adj pid pids_limit platform
	ports privileged pull_policy read_only restart runtime scale secrets security_opt shm_size stdin_open stop_grace_period stop_signal storage_opt
	sysctls tmpfs tty ulimits use_api_socket user userns_mode uts volume_driver volumes volumes_from working_dir pre_start post_start pre_stop`)

// inComposeOrder sorts the keys of each service in the encoder's output, where they alone are indented by four spaces.
func inComposeOrder(printed []byte) []byte {
	type field struct {
		rank       int
		start, end int
	}
	ordered, inServices, at := make([]byte, 0, len(printed)), false, 0
	var fields []field
	flush := func() {
		slices.SortStableFunc(fields, func(a, b field) int { return cmp.Compare(a.rank, b.rank) })
		for _, f := range fields {
			ordered = append(ordered, printed[f.start:f.end]...)
		}
		fields = fields[:0]
	}
	for line := range bytes.Lines(printed) {
		content := bytes.TrimLeft(line, " ")
		indent, blank := len(line)-len(content), content[0] == '\n'
		if indent == 0 && !blank {
			inServices = string(line) == "services:\n"
		}
		switch key, _, _ := bytes.Cut(content, []byte(":")); {
		case inServices && indent == 4 && !blank:
			rank := slices.Index(composeOrder, string(key))
			if rank < 0 {
				rank = len(composeOrder)
			}
			fields = append(fields, field{rank, at, at + len(line)})
		case len(fields) > 0 && (indent > 4 || blank):
			fields[len(fields)-1].end += len(line)
		default:
			flush()
			ordered = append(ordered, line...)
		}
		at += len(line)
	}
	flush()
	return ordered
}
