package manifest

import (
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	corev1 "k8s.io/api/core/v1"
)

// safeSysctls are the ones that a kubelet allows without being told to.
var safeSysctls = []string{
	"kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports", "net.ipv4.ip_unprivileged_port_start",
	"net.ipv4.ping_group_range", "net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes",
	"net.ipv4.tcp_keepalive_time", "net.ipv4.tcp_rmem", "net.ipv4.tcp_syncookies", "net.ipv4.tcp_wmem",
}

var (
	sysctlName = regexp.MustCompile(`^(?:[a-z0-9](?:[-_a-z0-9]*[a-z0-9])?(?:[./]|$))+\b$`)
	ipcSysctl  = regexp.MustCompile(`^(?:kernel[./](?:shm|msg|sem)|fs[./]mqueue)`)
)

func (s *service) podSecurity() *corev1.PodSecurityContext {
	c := &s.spec.Compose
	// Docker filters system calls unless told not to, and Kubernetes only when told to.
	security := &corev1.PodSecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}}
	for _, group := range c.GroupAdd {
		if id := s.numericID("group_add", group); id != nil {
			security.SupplementalGroups = append(security.SupplementalGroups, *id)
		}
	}
	for _, name := range sortedKeys(c.Sysctls) {
		security.Sysctls = append(security.Sysctls, corev1.Sysctl{Name: name, Value: c.Sysctls[name]})
		switch {
		case !sysctlName.MatchString(name):
			s.refuse("sysctls", "%q is no name of a kernel setting; write it as in net.core.somaxconn", name)
		case c.NetworkMode == hostMode && strings.HasPrefix(name, "net"), c.Ipc == hostMode && ipcSysctl.MatchString(name):
			s.refuse("sysctls", "%s would change the node, whose namespace the pod shares; set it on the nodes, and remove it here", name)
		case !slices.Contains(safeSysctls, name):
			s.warn("sysctls", "its pods start only on nodes that list %s in allowedUnsafeSysctls", name)
		}
	}
	return security
}

// numericID returns nil for a name, which only the image could resolve.
func (s *service) numericID(field, written string) *int64 {
	if written == "root" {
		return new(int64(0))
	}
	id, err := strconv.ParseInt(written, 10, 32)
	if err != nil || id < 0 {
		s.refuse(field, "a cluster takes only numeric ids, and %q is none; write the number that it has in the image, which `id` prints there", written)
		return nil
	}
	return &id
}

// containerSecurity returns nil where the file asks for nothing.
func (s *service) containerSecurity(prefix string, c *types.ContainerSpec) *corev1.SecurityContext {
	var security corev1.SecurityContext
	user, group, _ := strings.Cut(c.User, ":")
	if user != "" {
		security.RunAsUser = s.numericID(prefix+"user", user)
	}
	if group != "" {
		security.RunAsGroup = s.numericID(prefix+"user", group)
	}
	if len(c.CapAdd)+len(c.CapDrop) > 0 {
		security.Capabilities = &corev1.Capabilities{Add: capabilities(c.CapAdd), Drop: capabilities(c.CapDrop)}
	}
	if c.Privileged {
		security.Privileged = new(true)
	}
	if c.ReadOnly {
		security.ReadOnlyRootFilesystem = new(true)
	}
	for _, option := range c.SecurityOpt {
		if problem := setSecurityOption(&security, option); problem != "" {
			s.refuse(prefix+"security_opt", "%s", problem)
		}
	}
	if reflect.ValueOf(security).IsZero() {
		return nil
	}
	return &security
}

func capabilities(names []string) []corev1.Capability {
	var all []corev1.Capability
	for _, name := range names {
		all = append(all, corev1.Capability(strings.TrimPrefix(strings.ToUpper(name), "CAP_")))
	}
	return all
}

// setSecurityOption returns what is wrong with an option, and the hint.
func setSecurityOption(security *corev1.SecurityContext, option string) string {
	key, value := option, ""
	if i := strings.IndexAny(option, ":="); i >= 0 {
		key, value = option[:i], option[i+1:]
	}
	switch {
	case key == "no-new-privileges" && value == "false", key == "seccomp" && value == "builtin":
	case key == "no-new-privileges" && security.Privileged != nil:
		return "a cluster does not allow no-new-privileges beside `privileged`; keep one"
	case key == "no-new-privileges":
		security.AllowPrivilegeEscalation = new(false)
	case key == "seccomp" && value == "unconfined":
		security.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeUnconfined}
	case key == "seccomp":
		return "a seccomp profile has to be on the nodes; put it there, remove this, and set seccompProfile with " + usePatch
	case key == "apparmor" && value == "unconfined":
		security.AppArmorProfile = &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeUnconfined}
	case key == "apparmor" && value == "docker-default":
		security.AppArmorProfile = &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeRuntimeDefault}
	case key == "apparmor" && value != "":
		security.AppArmorProfile = &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeLocalhost, LocalhostProfile: &value}
	case key == "label" && setSELinuxLabel(security, value):
	default:
		return "a pod has nothing like " + strconv.Quote(option) + "; remove it, and set securityContext with " + usePatch
	}
	return ""
}

func setSELinuxLabel(security *corev1.SecurityContext, label string) (known bool) {
	if security.SELinuxOptions == nil {
		security.SELinuxOptions = &corev1.SELinuxOptions{}
	}
	options := security.SELinuxOptions
	part, value, _ := strings.Cut(label, ":")
	field := map[string]*string{"user": &options.User, "role": &options.Role, "type": &options.Type, "level": &options.Level}[part]
	if field != nil {
		*field = value
	}
	return field != nil
}
