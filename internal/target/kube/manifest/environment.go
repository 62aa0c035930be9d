package manifest

import (
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"tutti/internal/stack"
)

// variable is a value that may hold marks.
type variable struct {
	value string
	// public is set where the value is of tutti's making, with no text from the file.
	public bool
}

func (s *service) variables(written types.MappingWithEquals) map[string]variable {
	all := map[string]variable{}
	for name, value := range written {
		if value != nil {
			all[name] = variable{value: *value}
		}
	}
	for name, value := range s.supplied() {
		hasText := slices.ContainsFunc(s.spec.Tutti.Environment[name], func(part stack.Part) bool { return part.Name == "" })
		all[name] = variable{value: value, public: !hasText}
	}
	for _, endpoint := range s.spec.Tutti.Endpoints {
		if endpoint.PortEnv != "" {
			all[endpoint.PortEnv] = variable{value: strconv.Itoa(endpoint.ContainerPort()), public: true}
		}
	}
	return all
}

// setEnvironment puts a container's variables in a Secret, and names each key, so that a pod does not start if one is
// missing. The kubelet joins a value that holds a password from variables that come before it.
func (s *service) setEnvironment(field string, container *corev1.Container, written *types.ContainerSpec) {
	if s.spec.Provider != nil {
		s.out.PasswordSecret = PasswordSecret(s.spec)
		s.expect(Ref{KindSecret, s.out.PasswordSecret}, "the password of "+s.spec.Name)
	}
	e := &environment{service: s, secret: newSecret(withSuffix(container.Name, "env")), holders: map[secretKey]string{}}
	variables := s.variables(written.Environment)
	var joined []string
	for _, name := range sortedKeys(variables) {
		switch pieces := splitAtMarks(variables[name].value); {
		case len(validation.IsRelaxedEnvVarName(name)) > 0:
			s.refuse(field, "%q cannot be the name of a variable on a cluster; use printable ASCII without =", name)
		case !slices.ContainsFunc(pieces, func(p piece) bool { return p.secret != "" }):
			e.addText(name, variables[name])
		case len(pieces) == 1:
			e.addMarked(name, pieces[0].secretKey)
		default:
			joined = append(joined, name)
		}
	}
	for _, name := range joined {
		e.addJoined(name, variables[name])
	}
	e.hideArguments(container, written)
	e.hideInActions(container)
	if size := sizeOf(e.secret.Data); size > MaxData {
		s.refuse(field, "it has %d KiB, and a Secret holds %d; move the large values into files", size>>10, MaxData>>10)
	}
	if len(e.secret.Data) > 0 {
		s.own(field, e.secret)
	}
	container.Env, container.EnvFrom = e.list, s.outputsSource()
}

type environment struct {
	*service
	secret *corev1.Secret
	list   []corev1.EnvVar
	// holders maps a marked value to a variable that has just that.
	holders map[secretKey]string
	helpers int
}

func (e *environment) add(name, secret, key string) {
	selector := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key}
	e.list = append(e.list, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: selector}})
}

func (e *environment) addText(name string, v variable) {
	key := dataKey(name)
	e.secret.Data[key], e.public[secretKey{e.secret.Name, key}] = []byte(v.value), v.public
	e.add(name, e.secret.Name, key)
}

func (e *environment) addMarked(name string, at secretKey) {
	e.add(name, at.secret, at.key)
	if e.holders[at] == "" && !strings.Contains(name, ")") {
		e.holders[at] = name
	}
}

func (e *environment) helper() string {
	e.helpers++
	return "TUTTI_PART_" + strconv.Itoa(e.helpers)
}

// addJoined writes text of the file's into the Secret, not into the pod, as it may be a credential too.
func (e *environment) addJoined(name string, v variable) {
	var value strings.Builder
	for _, p := range splitAtMarks(v.value) {
		switch {
		case p.secret != "":
			if e.holders[p.secretKey] == "" {
				e.addMarked(e.helper(), p.secretKey)
			}
			value.WriteString("$(" + e.holders[p.secretKey] + ")")
		case v.public:
			value.WriteString(escape(p.text, "$"))
		default:
			helper := e.helper()
			e.addText(helper, variable{value: p.text})
			value.WriteString("$(" + helper + ")")
		}
	}
	e.list = append(e.list, corev1.EnvVar{Name: name, Value: value.String()})
}

func newSecret(name string) *corev1.Secret {
	return &corev1.Secret{TypeMeta: typeMeta(KindSecret), ObjectMeta: metav1.ObjectMeta{Name: name}, Type: corev1.SecretTypeOpaque, Data: map[string][]byte{}}
}

// dataKey is the key of a ConfigMap or a Secret for the name of a variable or a file.
func dataKey(name string) string {
	if len(validation.IsConfigMapKey(name)) == 0 {
		return name
	}
	return asWord(name)
}

func sizeOf(data map[string][]byte) (size int) {
	for _, value := range data {
		size += len(value)
	}
	return size
}
