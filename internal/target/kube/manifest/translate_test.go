package manifest

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"tutti/internal/stack"

	corev1 "k8s.io/api/core/v1"
)

const dataVolume = "volumes: {data: {}}"

func TestPods(t *testing.T) {
	for keys, want := range map[string]string{
		"": `{enableServiceLinks: false, automountServiceAccountToken: false, terminationGracePeriodSeconds: 15, securityContext: {seccompProfile: {type: RuntimeDefault}},
			containers: [{name: web, image: nginx, imagePullPolicy: IfNotPresent, lifecycle: {preStop: {sleep: {seconds: 5}}}, env: null, readinessProbe: null}]}`,
		"stop_grace_period: 1500ms":                      "{terminationGracePeriodSeconds: 7}",
		"entrypoint: [a], command: [b, '$$(X) $$Y']":     "{containers: [{command: [a], args: [b, $$(X) $Y]}]}",
		"entrypoint: [], command: [b]":                   "{containers: [{command: [b], args: null}]}",
		"pull_policy: always":                            "{containers: [{imagePullPolicy: Always}]}",
		"user: 'root:5', group_add: ['7']":               "{securityContext: {supplementalGroups: [7]}, containers: [{securityContext: {runAsUser: 0, runAsGroup: 5}}]}",
		"cap_add: [cap_net_admin], privileged: true":     "{containers: [{securityContext: {privileged: true, capabilities: {add: [NET_ADMIN]}}}]}",
		"security_opt: ['seccomp=unconfined']":           "{containers: [{securityContext: {seccompProfile: {type: Unconfined}}}]}",
		"security_opt: ['label:type:a', 'apparmor:b']":   "{containers: [{securityContext: {seLinuxOptions: {type: a}, appArmorProfile: {localhostProfile: b}}}]}",
		"cpus: 0.1, mem_limit: 1g, mem_reservation: 64m": "{containers: [{resources: {limits: {cpu: 100m, memory: 1Gi}, requests: {memory: 64Mi}}}]}",
		"cpu_quota: 50000, gpus: [{count: 2}]":           "{containers: [{resources: {limits: {cpu: 500m, nvidia.com/gpu: '2'}}}]}",
		"network_mode: host, pid: host, init: true":      "{hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet, hostPID: true, shareProcessNamespace: null}",
		"platform: linux/aarch64":                        "{nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: arm64}}",
		"extra_hosts: ['B=192.0.2.1', 'c=192.0.2.1']":    "{hostAliases: [{ip: 192.0.2.1, hostnames: [b, c]}]}",
		"tmpfs: ['/a:size=2m,ro'], shm_size: 1g":         "{volumes: [{emptyDir: {medium: Memory, sizeLimit: 2Mi}}, {emptyDir: {sizeLimit: 1Gi}}], containers: [{volumeMounts: [{mountPath: /a, readOnly: true}, {mountPath: /dev/shm}]}]}",
		"healthcheck: {test: a $$(b), interval: 7s, timeout: 100ms, retries: 2}": `{containers: [{livenessProbe: null, startupProbe: {periodSeconds: 1, failureThreshold: 2147483647},
			readinessProbe: {exec: {command: [/bin/sh, -c, a $$(b)]}, periodSeconds: 7, timeoutSeconds: 1, failureThreshold: 2}}]}`,
		"healthcheck: {test: a, interval: 7s}, x-tutti: {eager: false}":            "{containers: [{startupProbe: {periodSeconds: 7}}]}",
		"expose: [81], x-tutti: {ready: {tcp: true}, heal: true}":                  "{containers: [{livenessProbe: {tcpSocket: {port: 81}}, startupProbe: {failureThreshold: 121}}]}",
		"expose: [81], healthcheck: {test: [CMD, a]}, x-tutti: {ready: {http: /}}": "{containers: [{startupProbe: {httpGet: {path: /, port: 81}}, readinessProbe: {exec: {command: [a]}}}]}",
		"post_start: [{command: [a]}, {command: [b, \"c'\"], working_dir: /d}]":    `{containers: [{lifecycle: {postStart: {exec: {command: [/bin/sh, -c, "'a' && (cd '/d' && 'b' 'c'\\''')"]}}}}]}`,
		"user: '5', pre_start: [{image: busybox, command: [a], user: root}]":       "{initContainers: [{name: web-pre-start-0, image: busybox, args: [a], securityContext: {runAsUser: 0}}]}",
		"command: [a], x-tutti: {process: {command: b}}":                           "{containers: [{image: nginx, args: [a]}]}",
	} {
		t.Run(keys, func(t *testing.T) {
			has(t, podOf(t, translated(t, load(t, web(keys))), "web").Spec, strings.ReplaceAll(want, "\t", " "))
		})
	}
}

func TestObjects(t *testing.T) {
	const twoPorts = "ports: ['8000:80'], x-tutti: {endpoints: {Admin_UI: {port: 81, protocol: http}}}"
	for _, c := range []struct{ name, file, ref, want string }{
		{"labels", web("labels: {a: b, rule: 'Path(/)'}"), "Deployment/web", `{metadata: {namespace: shop, labels: {tutti.stack: shop, tutti.service: web, app.kubernetes.io/managed-by: tutti}},
			spec: {selector: {matchLabels: {tutti.stack: shop, tutti.service: web, a: null}}, template: {metadata: {labels: {a: b, rule: null}, annotations: {rule: Path(/)}}}}}`},
		{"no request is dropped by default", web(""), "Deployment/web", "{spec: {replicas: null, strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}}"},
		{"no replicas", web("scale: 0"), "Deployment/web", "{spec: {replicas: 0}}"},
		{"stop-first", web("deploy: {replicas: 4, update_config: {order: stop-first, parallelism: 2, monitor: 3s, delay: 1s}}"), "Deployment/web",
			"{spec: {replicas: 4, minReadySeconds: 4, strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 2}}}}"},
		{"one that stops first", web("deploy: {update_config: {order: stop-first}}"), "Deployment/web", "{spec: {strategy: {type: Recreate}}}"},
		{"all at once", web("deploy: {update_config: {parallelism: 0}}"), "Deployment/web", "{spec: {strategy: {rollingUpdate: {maxSurge: 100%}}}}"},
		{"deadline", web("x-tutti: {ready_timeout: 9s}"), "Deployment/web", "{spec: {minReadySeconds: 3, progressDeadlineSeconds: 12}}"},
		{"volume", web("volumes: ['data:/d'], deploy: {update_config: {order: start-first}}", dataVolume), "Deployment/web", "{spec: {strategy: {type: Recreate}}}"},
		{"volume for many", web("volumes: ['data:/d'], deploy: {update_config: {order: start-first}}", dataVolume, onTarget("storage: {access_mode: ReadWriteMany}")),
			"Deployment/web", "{spec: {strategy: {type: RollingUpdate}}}"},
		{"claim", web("volumes: ['data:/d']", dataVolume, onTarget("namespace: prod, storage: {class: slow, size: 2Gi}, volumes: {data: {size: 5Gi}}")), "PersistentVolumeClaim/data",
			"{metadata: {namespace: prod, labels: {tutti.data: 'true', tutti.service: null}}, spec: {storageClassName: slow, accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}}"},
		{"named claim", web("volumes: ['data:/d']", "volumes: {data: {name: My_Data}}"), "PersistentVolumeClaim/my-data", "{spec: {storageClassName: null}}"},
		{"external", web("volumes: ['data:/d'], secrets: [key]", "volumes: {data: {external: true, name: theirs}}", "secrets: {key: {external: true, name: vault}}"), "Deployment/web",
			`{spec: {template: {spec: {volumes: [{persistentVolumeClaim: {claimName: theirs}}, {secret: {secretName: vault, items: [{key: key}]}}],
			containers: [{volumeMounts: [{mountPath: /d, subPath: null}, {mountPath: /run/secrets/key}]}]}}}}`},
		{"pull secrets", web("", onTarget("pull_secrets: [login]")), "Deployment/web", "{spec: {template: {spec: {imagePullSecrets: [{name: login}]}}}}"},
		{"job", web("restart: on-failure:2, x-tutti: {job: once}"), "Job/web-", `{metadata: {annotations: {tutti.job: once}},
			spec: {backoffLimit: 2, activeDeadlineSeconds: 3600, template: {spec: {restartPolicy: Never, containers: [{lifecycle: null}]}}}}`},
		{"headless", web(""), "Service/web", "{spec: {clusterIP: None, ports: null}}"},
		{"ports", web(twoPorts + ", expose: [80, 53-54/udp]"), "Service/web", `{spec: {clusterIP: null, ports: [{name: udp-53, protocol: UDP}, {port: 54},
			{name: tcp-80, port: 80, targetPort: 80}, {name: admin-ui, port: 81, appProtocol: http}]}}`},
		{"container name", web("container_name: Front"), "Service/front", "{spec: {selector: {tutti.service: web}}}"},
		{"link", web("links: ['db:store']", "  db: {image: postgres, expose: [5432]}"), "Service/store", "{spec: {selector: {tutti.service: db}, ports: [{port: 5432}]}}"},
		{"load balancer", web(twoPorts, onTarget("expose: {web.80: {type: LoadBalancer}}")), "Service/web-load-balancer", "{spec: {type: LoadBalancer, clusterIP: null, ports: [{port: 8000, targetPort: 80}]}}"},
		{"node port", web(twoPorts, onTarget("expose: {web.Admin_UI: {type: NodePort, port: '${P:-30001}'}}")), "Service/web-node-port", "{spec: {type: NodePort, ports: [{port: 81, nodePort: 30001}]}}"},
		{"ingress", web("expose: [80]", onTarget("expose: {web: {host: a.example, class: edge, tls_secret: cert}}")), "Ingress/web", `{spec: {ingressClassName: edge,
			tls: [{hosts: [a.example], secretName: cert}], rules: [{host: a.example, http: {paths: [{path: /, backend: {service: {name: web, port: {number: 80}}}}]}}]}}`},
		{"networks", web("networks: [back]", "  other: {image: nginx}", "networks: {back: {internal: true}}"), "NetworkPolicy/web",
			"{spec: {policyTypes: [Ingress, Egress], ingress: [{from: [{podSelector: {matchLabels: {tutti.network.back: 'true', tutti.stack: shop}}}]}]}}"},
		{"no network", web("network_mode: none"), "NetworkPolicy/web", "{spec: {policyTypes: [Ingress, Egress], ingress: null, egress: null}}"},
		{"patches", web("", onTarget(`patches: {Deployment: {spec: {paused: true, revisionHistoryLimit: 1}},
			Deployment/web: {spec: {revisionHistoryLimit: 2, template: {spec: {enableServiceLinks: null, containers: [{name: web, tty: true}]}}}}}`)), "Deployment/web",
			"{spec: {paused: true, revisionHistoryLimit: 2, template: {spec: {enableServiceLinks: null, containers: [{image: nginx, tty: true}]}}}}"},
	} {
		t.Run(c.name, func(t *testing.T) {
			has(t, find(t, translated(t, load(t, strings.ReplaceAll(c.file, "\t", " "))), c.ref), strings.ReplaceAll(c.want, "\t", " "))
		})
	}
}

func TestNotices(t *testing.T) {
	const (
		warns   = false
		refuses = true
		target  = "x-tutti.targets.kubernetes."
	)
	patch := func(patches string) string { return web("", onTarget("patches: {"+patches+"}")) }
	for _, c := range []struct {
		file, field string
		fatal       bool
		hint        string
	}{
		{"services: {web: {command: a, x-tutti: {process: true}}}", "x-tutti.process", refuses, "give the service an `image`"},
		{"services: {my_web: {image: nginx}}", "", refuses, "as in my-web"},
		{"services: {web: {provider: {type: x}}}\nx-tutti: {providers: {x: {command: a}}}", "provider.type", refuses, "give x-tutti.providers.x an `image`"},
		{web("build: ."), "build", refuses, "set " + target + "registry"},
		{web("volumes: ['./a:/a']"), "volumes.0", refuses, "add :ro"},
		{web("volumes: ['./missing:/a:ro']"), "volumes.0", refuses, "missing"},
		{web("volumes: ['./big:/a:ro']"), "volumes.0", refuses, "over the limit of 1024 KiB"},
		{web("volumes: ['/var/run/docker.sock:/s:ro']"), "volumes.0", refuses, "no Docker engine"},
		{web("volumes: [/a], scale: 2"), "volumes.0", refuses, "make /a a tmpfs"},
		{web("volumes: [/a]"), "volumes.0", warns, "starts empty"},
		{web("volumes: ['data:/a'], scale: 2", dataVolume), "volumes.0", warns, "ReadWriteMany"},
		{web("volumes: ['a_b:/a']", "volumes: {a_b: {}, a-b: {}}"), "volumes.a_b", refuses, "rename one"},
		{web("volumes: ['data:/a']", "volumes: {data: {driver_opts: {type: nfs}}}"), "volumes.data", refuses, target + "volumes.data.class"},
		{web("user: www"), "user", refuses, "write the number"},
		{web("entrypoint: []"), "entrypoint", refuses, "set `command`"},
		{web("network_mode: 'service:b'", "  b: {image: a}"), "network_mode", refuses, "call the other by name"},
		{web("security_opt: ['systempaths=unconfined']"), "security_opt", refuses, "patch"},
		{web("gpus: all"), "gpus", refuses, "count: 1"},
		{web("mem_limit: 1m, mem_reservation: 2m"), "deploy.resources.reservations", refuses, "lower"},
		{web("expose: [1-2000]"), "expose", refuses, "list fewer"},
		{web("configs: [{source: c, uid: '5', mode: 0400}]", "configs: {c: {content: a}}"), "configs.c", refuses, "`user` to 5"},
		{web("environment: {A: b}, secrets: [web-env]", "secrets: {web-env: {file: small}}"), "secrets.web-env", refuses, "rename one"},
		{web("networks: {default: {aliases: [a.b]}}"), "networks.default.aliases", refuses, "as in a-b"},
		{web("networks: {default: {aliases: [b]}}", "  b: {image: a}"), "networks.default.aliases", refuses, "rename one"},
		{web("container_name: my_web"), "container_name", warns, "they reach it as web"},
		{web("pre_start: [{command: [a], dns: [192.0.2.1]}]"), "pre_start.0.dns", refuses, "set it there"},
		{web("ports: ['80:80']"), "ports", warns, target + "expose"},
		{web("x-tutti: {ready: {log: a}}"), "x-tutti.ready.log", warns, "use http"},
		{web("depends_on: {b: {condition: service_healthy}}", "  b: {image: a}"), "depends_on.b", warns, "give it a healthcheck"},
		{web("labels: {tutti.stack: theirs}"), "labels", warns, "tutti's own"},
		{web("networks: [n], x-tutti: {environment: {A: '{{b.url}}'}}", "  b: {image: a, x-tutti: {endpoints: {http: {port: 1}}}}", "networks: {n: {}}"), "x-tutti.environment.A", refuses, "put both on one"},
		{web("x-tutti: {environment: {A: '{{b.url}}'}}", "x-tutti: {uses: {b: {stack: other}}}"), "x-tutti.environment.A", refuses, "set x-tutti.uses.b.path"},
		{web("", onTarget("expose: {web: {type: NodePort}}")), target + "expose.web", refuses, "declare one"},
		{web("expose: [1, 2]", onTarget("expose: {web: {type: NodePort}}")), target + "expose.web", refuses, "as in web.1"},
		{web("expose: [1]", onTarget("expose: {web: {type: NodePort}, web.1: {type: NodePort}}")), target + "expose.web.1", refuses, "keep one"},
		{patch("Deploymnt: {}"), target + "patches.Deploymnt", refuses, `did you mean "Deployment"`},
		{patch("Service/wbe: {}"), target + "patches.Service/wbe", refuses, `did you mean "web"`},
		{patch("Deployment: {spec: {Replicas: 1}}"), target + "patches.Deployment", refuses, `unknown field "spec.Replicas"`},
		{patch("Deployment: {spec: {replicas: many}}"), target + "patches.Deployment", refuses, "does not fit"},
		{patch("Deployment: {spec: {template: {spec: {containers: [{tty: true}]}}}}"), target + "patches.Deployment", refuses, "each list item's name"},
		{patch("Deployment: {spec: {template: {spec: {containers: [{name: {a: b}}, null]}}}}"), target + "patches.Deployment", refuses, ""},
		{patch("Deployment: {spec: {template: {spec: {containers: [{name: app}]}}}}"), target + "patches.Deployment", refuses, "use the name web"},
		{patch("Service: {metadata: {labels: {tutti.stack: null}}}"), target + "patches.Service", refuses, "leave those out"},
		{patch("Service: {metadata: {namespace: other}}"), target + "patches.Service", refuses, "leave those out"},
	} {
		t.Run(c.field, func(t *testing.T) {
			m := Translate(load(t, c.file, "small", "a", "big", strings.Repeat("a", MaxData+1)))
			if n := noticeAt(m, c.field); n.Message == "" || n.Fatal != c.fatal || !strings.Contains(n.Message, c.hint) {
				t.Fatalf("%s\ngot %+v, want %q at %s, fatal: %t", c.file, m.Notices, c.hint, c.field, c.fatal)
			}
			equal(t, "has no objects", len(m.Services) == 0, c.fatal)
		})
	}
}

func TestAPlainServiceHasNoNotice(t *testing.T) {
	equal(t, "notices", Translate(load(t, web("restart: always, expose: [80], volumes: ['data:/d'], stop_signal: SIGTERM", dataVolume))).Notices, nil)
}

func TestObjectsComeByServiceInOrder(t *testing.T) {
	m := translated(t, load(t, `
services:
  api: {image: a, depends_on: [store], volumes: ['data:/d'], configs: [c], environment: {A: b}}
  store: {image: a, volumes: ['data:/d']}
volumes: {data: {}}
configs: {c: {content: a}}`))
	equal(t, "objects", refs(m), "PersistentVolumeClaim/data Service/store Deployment/store ConfigMap/c Secret/api-env Service/api Deployment/api")
	equal(t, "both have the one claim", m.Services[0].Shared[0] == m.Services[1].Shared[0], true)
}

func TestBuiltImages(t *testing.T) {
	in := load(t, `
services:
  api: {build: .}
  named: {build: ., image: 'other.example/team/app:v2'}
  placed: {build: ., image: r.example/shop/deep/app}
  user: {image: 'other.example/team/app:v2'}
`+onTarget("registry: r.example/shop/"))
	m := translated(t, in)
	for service, image := range map[string]string{"api": "shop-api:latest", "named": "team/app:v2", "placed": "deep/app:latest", "user": "team/app:v2"} {
		has(t, podOf(t, m, service).Spec.Containers[0], "{imagePullPolicy: Always, image: 'r.example/shop/"+image+"'}")
	}
	in.Pushed = map[string]string{m.Services[1].Image: "r.example/shop/team/app@sha256:1"}
	has(t, podOf(t, translated(t, in), "user").Spec.Containers[0], "{imagePullPolicy: IfNotPresent, image: 'r.example/shop/team/app@sha256:1'}")
}

func TestReferences(t *testing.T) {
	m := translated(t, load(t, `
services:
  db: {provider: {type: postgres, options: {shared: true}}}
  api: {image: a, x-tutti: {process: {command: a}, endpoints: {http: {port_env: PORT, publish: 81}}}}
  web:
    image: a
    environment: {DB_PASSWORD: mine}
    x-tutti: {environment: {API: '{{api.url}}', PAY: '{{pay.url}}/v1', MAIL: '{{mail.host}}', DSN: '{{db.url}}?token=hush'}}
x-tutti: {uses: {pay: {path: billing, service: api}, mail: {stack: post}}}`,
		"billing/compose.yaml", "services: {api: {command: a, x-tutti: {process: true, endpoints: {http: {port_env: PORT}}}}}\n"+onTarget("namespace: money")))
	has(t, find(t, m, "Secret/api-env"), "{stringData: {PORT: '81'}}")
	has(t, find(t, m, "Secret/web-env"), "{stringData: {API: 'http://api:81', PAY: 'http://api.money.svc:8080/v1', MAIL: mail.post.svc, DB_HOST: db, DB_PASSWORD: mine}}")
	env := podOf(t, m, "web").Spec.Containers[0].Env
	has(t, env[len(env)-5:], `[{name: TUTTI_PART_1, valueFrom: {secretKeyRef: {name: db-postgres-password, key: password}}},
 {name: DB_URL, value: 'postgresql://postgres:$(TUTTI_PART_1)@db:5432/postgres'}, {name: TUTTI_PART_2}, {name: TUTTI_PART_3},
 {name: DSN, value: $(TUTTI_PART_2)$(TUTTI_PART_1)$(TUTTI_PART_3)}]`)
	find(t, m, "PersistentVolumeClaim/db-postgres")
	equal(t, "the Secret to make", m.Services[1].PasswordSecret, "db-postgres-password")
	equal(t, "it is not made", strings.Contains(refs(m), "password") || strings.Contains(yamlOf(t, m), valueMark), false)
}

func TestMountedFiles(t *testing.T) {
	m := translated(t, load(t, web("volumes: ['./site:/site:ro', './tls.key:/tls.key:ro', './app.ini:/app.ini:ro'], configs: [c, {source: c, target: /again, mode: 0440}]", "configs: {c: {file: site/index.html}}"),
		"site/index.html", "a", "site/img/a b.png", "\x00\xff", "tls.key", "k", "app.ini", "password = hush"))
	has(t, find(t, m, "ConfigMap/web-site-"), "{data: {index.html: a}, binaryData: {"+dataKey("img/a b.png")+": AP8=}}")
	has(t, find(t, m, "Secret/web-tls-key-"), "{stringData: {tls.key: k}}")
	find(t, m, "Secret/web-app-ini-")
	has(t, podOf(t, m, "web").Spec.Volumes, "[{configMap: {items: [{path: img/a b.png}, {path: index.html}]}}, {}, {}, {configMap: {name: c, defaultMode: 0444}}, {configMap: {name: c, defaultMode: 0440}}]")
}

func TestAConfigWithAPasswordIsASecretBesideItsNamesake(t *testing.T) {
	m := translated(t, load(t, web("configs: [app], secrets: [app]", "configs: {app: {content: password = hush}}", "secrets: {app: {file: key}}"), "key", "k"))
	has(t, find(t, m, "Secret/app-config"), "{stringData: {app: password = hush}}")
	has(t, podOf(t, m, "web").Spec.Volumes, "[{secret: {secretName: app-config}}, {secret: {secretName: app}}]")
}

func TestAChangeReachesExactlyItsUsers(t *testing.T) {
	const file = `
services:
  config: {image: a, configs: [c]}
  secret: {image: a, secrets: [s]}
  variable: {image: a, environment: {A: VARIABLE}}
  mount: {image: a, volumes: ['./mount:/m:ro']}
  patch: {image: a, environment: {A: b}}
  job: {image: a, environment: {A: JOB}, x-tutti: {job: on-change}}
configs: {c: {content: CONFIG}}
secrets: {s: {file: secret}}
x-tutti: {targets: {kubernetes: {patches: {Secret/patch-env: {stringData: {A: PATCH}}}}}}`
	versions := func(changed string) map[string]string {
		edit := func(text string) string { return strings.Replace(text, strings.ToUpper(changed), "changed", 1) }
		all := map[string]string{}
		for _, s := range translated(t, load(t, edit(file), "secret", edit("SECRET"), "mount", edit("MOUNT"))).Services {
			all[s.Name] = s.Workload.GetName() + TemplateOf(s.Workload).Annotations[AnnotationInputs]
			if s.Name == "job" {
				all[s.Name] = s.Workload.GetName()
			}
		}
		return all
	}
	before := versions("nothing")
	for changed := range before {
		after := versions(changed)
		equal(t, "what changes", slices.DeleteFunc(sortedKeys(after), func(name string) bool { return after[name] == before[name] }), []string{changed})
	}
}

func TestWithheldValuesAreNowhere(t *testing.T) {
	in := load(t, web("environment: {A: hush}, secrets: [s], x-tutti: {environment: {B: 'hush{{db.url}}', C: '{{db.host}}'}}", "  db: {provider: {type: redis}}", "secrets: {s: {file: s}}"), "s", "hush")
	shown := translated(t, in)
	in.Withhold = true
	m := translated(t, in)
	equal(t, "a value is printed", strings.Contains(yamlOf(t, m), "hush"), false)
	has(t, find(t, m, "Secret/web-env"), "{metadata: {annotations: {tutti.withheld: 'A, TUTTI_PART_1, TUTTI_PART_2'}}, data: null, stringData: {A: null, C: db}}")
	equal(t, "the pod", podOf(t, m, "web"), podOf(t, shown, "web"))
}

func TestCredentialsStayOutOfTheDefaultOutput(t *testing.T) {
	const password = `s3'cr"et $(A)$$`
	const dotEnv = `DB_PASSWORD="s3'cr\"et \$(A)\$\$"` + "\nAPI_KEY=s3-of-a-config"
	in := load(t, web(`environment: {REDIS_PASSWORD: s3-literal, PG_PASSWORD: postgres}, volumes: [./conf:/conf:ro], secrets: [token], configs: [key, pem], labels: {auth: "${DB_PASSWORD}"},
    command: [serve, postgres, s3-literal, s3-in-a-file, "amqp://u:s3-in-a-url@h"], post_start: [{command: [printf, "%s", "${DB_PASSWORD}"]}],
    healthcheck: {test: [CMD, printf, "%s|", "a'${DB_PASSWORD}$$(B)${DB_PASSWORD}", ""]}`,
		"secrets: {token: {file: token}}", "configs: {key: {environment: API_KEY}, pem: {file: pem}}"), "token", "s3-in-a-file\n", "pem", "PRIVATE KEY s3-", ".env", dotEnv, "conf", "requirepass s3-literal")
	m := translated(t, in)
	container, values := podOf(t, m, "web").Spec.Containers[0], readable(find(t, m, "Secret/web-env"))
	equal(t, "a plain word", container.Args[1], "postgres")
	equal(t, "the probes", container.StartupProbe.Exec, container.ReadinessProbe.Exec)
	secret, _ := values.(*corev1.Secret)
	run := func(script string) string {
		shell := exec.CommandContext(t.Context(), "/bin/sh", "-c", script)
		for name, value := range secret.StringData {
			shell.Env = append(shell.Env, name+"="+value)
		}
		out, err := shell.Output()
		must(t, err)
		return string(out)
	}
	equal(t, "the check", run(strings.ReplaceAll(container.ReadinessProbe.Exec.Command[2], "$$", "$")), "a'"+password+"$(B)"+password+"||")
	equal(t, "the hook", run(container.Lifecycle.PostStart.Exec.Command[2]), password)
	in.Withhold = true
	if out := yamlOf(t, translated(t, in)); strings.Contains(out, "s3") {
		t.Fatalf("a credential shows:\n%s", out)
	}
}

func TestAFileInsideACopiedFolderJoinsIt(t *testing.T) {
	in := load(t, web("volumes: [./site:/site:ro, ./other:/site/a:ro], secrets: [{source: s, target: /site/sub/s, mode: 0440}]", "secrets: {s: {file: other}}"),
		"site/a", "a", "site/b", "b", "other", "c")
	has(t, podOf(t, translated(t, in), "web").Spec, `{containers: [{volumeMounts: [{mountPath: /site}]}], volumes: [{projected: {sources: [
    {configMap: {items: [{key: b, path: b, mode: 420}]}}, {configMap: {items: [{key: other, path: a}]}}, {secret: {name: s, items: [{path: sub/s, mode: 288}]}}]}}]}`)
}

func TestAModeThatShutsTheUserOutIsNamed(t *testing.T) {
	m := translated(t, load(t, web("user: '5', secrets: [{source: s, mode: 0400}]", "secrets: {s: {file: s}}"), "s", "a"))
	equal(t, "the hint", strings.Contains(noticeAt(m, "secrets.s").Message, "`uid` to 5"), true)
}

func TestACheckReachesItsOwnPodByName(t *testing.T) {
	for check, want := range map[string]string{
		"curl -f http://web/up": "web", "pg_isready -h web": "web", "nc -z web 80": "web", "probe -addr=web:80": "web",
		"pg_isready -U web": "", "curl http://localhost/web": "", "curl http://web2": "",
	} {
		equal(t, check, podOf(t, translated(t, load(t, web("healthcheck: {test: '"+check+"'}"))), "web").Spec.Hostname, want)
	}
}

func TestWhatWouldClashOrBeRefusedByTheServer(t *testing.T) {
	const ported = "services: {a: {image: nginx, expose: [80]}, b: {image: nginx, expose: [80]}}\n"
	for file, want := range map[string]string{
		web("volumes: [data:/a, old:/b]", "volumes: {data: {}, old: {external: true, name: data}}"):                            "overwrite PersistentVolumeClaim/data",
		web("environment: {A: b}, secrets: [x]", "secrets: {x: {external: true, name: web-env}}"):                              "overwrite Secret/web-env",
		web("environment: {A: b}", onTarget("pull_secrets: [web-env]")):                                                        "overwrite Secret/web-env",
		web("configs: [kube-root-ca.crt]", "configs: {kube-root-ca.crt: {content: a}}"):                                        "overwrite ConfigMap/",
		web("secrets: [db-redis-password]", "  db: {provider: {type: redis}}", "secrets: {db-redis-password: {file: a}}"):      "the password of db",
		"services: {a: {build: ., image: a.test/app}, b: {build: ., image: b.test/app}}\n" + onTarget("registry: r.test/team"): "both be pushed",
		ported + onTarget("expose: {a: {type: NodePort, port: 30001}, b: {type: NodePort, port: 30001}}"):                      "that node port too",
		ported + onTarget("expose: {a: {host: a.test, path: /a/../b}}"):                                                        "in a path",
		web("network_mode: host, sysctls: {net.core.somaxconn: 1}"):                                                            "would change the node",
		web("ipc: host, sysctls: {kernel.shmmax: 1}"):                                                                          "would change the node",
		ported + onTarget("patches: {Service/a: {spec: {selector: {a: b}}}}"):                                                  "a selector",
		"services: {kubernetes: {image: nginx}}\n" + onTarget("namespace: default"):                                            "the cluster's API",
		web("sysctls: {net.: 1}"):          "no name of a kernel setting",
		web("dns_search: [a b]"):           "DNS cannot carry",
		web("post_start: [{command: []}]"): "it is empty",
	} {
		if m := Translate(load(t, file, "a", "a")); !slices.ContainsFunc(m.Notices, func(n stack.Notice) bool { return n.Fatal && strings.Contains(n.Message, want) }) {
			t.Errorf("want %q for %s\ngot %v", want, file, m.Notices)
		}
	}
}

func TestInterpolatedCredentialsGoIntoSecrets(t *testing.T) {
	in := load(t, web("command: [serve, '--key=hush$$(A)'], configs: [c], healthcheck: {test: ping hush}", "configs: {c: {content: key hush}}"))
	in.Credentials = []string{"hush"}
	m := translated(t, in)
	has(t, podOf(t, m, "web").Spec, "{containers: [{args: [serve, $(TUTTI_PART_1)]}], volumes: [{secret: {secretName: c}}]}")
	has(t, find(t, m, "Secret/web-env"), "{stringData: {TUTTI_PART_1: --key=hush$(A)}}")
	equal(t, "the check shows it", holdsAny([]string{"hush"}, textsOf(m.Services[0].Workload)...), false)
}

func TestACredentialThatNoSecretCanHoldIsRefused(t *testing.T) {
	for _, file := range []string{
		web("expose: [80], x-tutti: {endpoints: {http: {port: 80}}, ready: {http: '/up?key=${API_KEY}'}}"),
		web("", onTarget("patches: {Deployment: {metadata: {annotations: {a: '${API_KEY}'}}}}")),
	} {
		for key, refused := range map[string]bool{"s3cr3t-value": true, "plain": false} {
			notices := Translate(load(t, file, ".env", "API_KEY="+key)).Notices
			equal(t, key+" in "+file, slices.ContainsFunc(notices, func(n stack.Notice) bool { return n.Fatal && strings.Contains(n.Message, "credential") }), refused)
		}
	}
}

// If these change, an upgrade restarts everyone's pods and runs their jobs again.
func TestGoldenDigests(t *testing.T) {
	in := load(t, web("command: [a], environment: {A: b}, cpus: 1, x-tutti: {job: once}"))
	var got []string
	for _, key := range []string{"", "one", "two"} {
		in.DigestKey = []byte(key)
		m := translated(t, in)
		got = append(got, m.Services[0].Workload.GetName()+" "+podOf(t, m, "web").Annotations[AnnotationInputs])
	}
	equal(t, "digests", got, []string{"web-a38ef8bcd2 10d8bb60d4", "web-deffbd97de fc76aee6d1", "web-3435cc3c8e f7db51a490"})
}

func TestAStackNameThatIsNoNamespace(t *testing.T) {
	in := load(t, web(""))
	in.Name = "my_shop_"
	equal(t, "the hint", strings.Contains(noticeAt(Translate(in), "name").Message, "-p my-shop"), true)
	in.Target = stack.Target{Namespace: "prod"}
	checkValid(t, translated(t, in), in.Name)
}
