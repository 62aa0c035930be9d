package manifest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tutti/internal/stack"
)

const provided = `
services:
  db: {provider: {type: postgres}}
  mq: {provider: {type: helm, options: {chart: 'oci://r.example/mq'}}}
  bucket: {provider: {type: s3, options: {key: hush}}, environment: {TOKEN: t0ken-of-s3}, volumes: ['state:/state'], depends_on: [db]}
  seed: {image: a, depends_on: [bucket], x-tutti: {job: on-change}}
  web:
    image: a
    depends_on: [mq]
    x-tutti: {environment: {WHOLE: 's3://{{bucket.name}}', MIXED: '{{db.host}}/{{bucket.name}}'}}
volumes: {state: {}}
x-tutti:
  providers: {s3: {image: s3, command: [make, '$$(A)'], timeout: 30s}}
  targets: {kubernetes: {patches: {Job/bucket: {spec: {template: {spec: {serviceAccountName: maker}}}}}}}`

func serviceOf(m *Manifest, name string) *Service {
	return m.Services[slices.IndexFunc(m.Services, func(s *Service) bool { return s.Name == name })]
}

func TestAProviderIsAJobThatIsNotPrinted(t *testing.T) {
	m := translated(t, load(t, provided))
	equal(t, "notices", m.Notices, nil)
	bucket := serviceOf(m, "bucket")
	const labels = "{app.kubernetes.io/managed-by: tutti, tutti.stack: shop, tutti.one-off: bucket, tutti.service: null}"
	has(t, bucket.Shared, "[{kind: PersistentVolumeClaim, metadata: {name: state}}]")
	has(t, bucket.Objects, `[{kind: Secret, metadata: {name: bucket-env, labels: `+labels+`}},
 {metadata: {name: bucket-provider, labels: `+labels+`}, spec: {backoffLimit: 0, activeDeadlineSeconds: 90, template: {metadata: {labels: `+labels+`},
  spec: {serviceAccountName: maker, containers: [{name: bucket, image: s3, args: [make, $$(A)], stdin: true, stdinOnce: true}]}}}}]`)
	equal(t, "a chart's objects", serviceOf(m, "mq").Objects, nil)
	for _, word := range []string{"bucket-", "state", "hush", "t0ken"} {
		equal(t, word+" is printed", strings.Contains(yamlOf(t, m), word), false)
	}
}

func TestAConsumerTakesOutputsFromASecretOfItsOwn(t *testing.T) {
	m := translated(t, load(t, provided))
	part, name := "TUTTI_OUTPUT_"+shortDigest("MIXED")+"_2", stack.Part{Name: "bucket", Path: "name"}
	equal(t, "outputs", *serviceOf(m, "web").Outputs, stack.Outputs{Secret: "web-outputs", References: map[string]stack.Template{"WHOLE": {{Text: "s3://"}, name}, part: {name}}})
	container := podOf(t, m, "web").Spec.Containers[0]
	has(t, container.EnvFrom, "[{secretRef: {name: web-outputs}}]")
	has(t, container.Env[len(container.Env)-5:], `[{name: WHOLE, valueFrom: {secretKeyRef: {name: web-outputs, key: WHOLE}}}, {name: DB_URL}, {name: TUTTI_PART_1},
 {name: TUTTI_PART_2, valueFrom: {secretKeyRef: {name: web-outputs, key: `+part+`}}}, {name: MIXED, value: $(TUTTI_PART_1)$(TUTTI_PART_2)}]`)
	has(t, find(t, m, "Secret/web-env"), "{stringData: {MQ_RELEASE: mq, MQ_NAMESPACE: shop}}")
	equal(t, "what consumes none", serviceOf(m, "bucket").Outputs, nil)
}

func TestPodsAndJobNamesFollowTheOutputs(t *testing.T) {
	in := load(t, provided)
	complete := func(salt, value string) []Object {
		s := serviceOf(translated(t, in), "seed")
		spec := in.Services["seed"].WithSupplied(map[string]string{"BUCKET_NAME": value})
		spec.Rendering = &stack.Rendering{Outputs: s.Outputs, Salt: salt}
		return WithOutputs(s.Objects, spec)
	}
	first := complete("salt", "a")
	has(t, first, "[{kind: Secret, metadata: {name: seed-outputs, namespace: shop, labels: {app.kubernetes.io/managed-by: tutti, tutti.stack: shop, tutti.service: seed}}, data: {BUCKET_NAME: YQ==}}, {kind: Job}]")
	equal(t, "the same values", complete("salt", "a"), first)
	for _, other := range [][]Object{complete("salt", "b"), complete("pepper", "a")} {
		equal(t, "the same name", other[1].GetName() == first[1].GetName(), false)
		equal(t, "the same pods", TemplateOf(other[1]).Annotations[AnnotationOutputs] == TemplateOf(first[1]).Annotations[AnnotationOutputs], false)
	}
}

func TestWhatUpHonoursIsNamedOnlyByRender(t *testing.T) {
	in := load(t, web("deploy: {update_config: {failure_action: rollback}}"))
	equal(t, "rendered", len(Translate(in).Notices), 1)
	in.Applied = true
	equal(t, "applied", Translate(in).Notices, nil)
}

func TestAnEmptyFolderInACopyIsNamed(t *testing.T) {
	in := load(t, web("volumes: ['./site:/site:ro']"), "site/a", "a")
	must(t, os.Mkdir(filepath.Join(in.Dir, "site", "uploads"), 0o700))
	notice := noticeAt(Translate(loadIn(t, in.Dir, web("volumes: ['./site:/site:ro']"))), "volumes.0")
	equal(t, notice.Message, strings.Contains(notice.Message, "left out: uploads;"), true)
}
