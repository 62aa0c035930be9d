# Starts the one-node cluster and Flux, inside the lab.

start_kube() {
  kubectl get --raw /readyz >/dev/null 2>&1 && return
  local k=$DIR/kube token
  # The kubelet rewrites these machine-wide settings; it gets private copies instead.
  for s in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_max{keys,bytes}; do
    [[ -e /proc/sys/$s ]] || continue
    cat "/proc/sys/$s" >"/run/${s//\//-}"; mount --bind "/run/${s//\//-}" "/proc/sys/$s"
  done
  mkdir -p "$k/cni" "$k/certs.d/docker.io" "$k/certs.d/$REGISTRY"
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$k/tokens.csv"
  openssl genrsa -out "$k/sa.key" 2048 2>/dev/null
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=lab -keyout "$k/tls.key" -out "$k/tls.crt" \
    -addext "subjectAltName=IP:$NODE_IP,IP:127.0.0.1,IP:10.213.128.1,DNS:kubernetes.default.svc" 2>/dev/null
  cat >"$KUBECONFIG" <<CONF
apiVersion: v1
kind: Config
current-context: lab
clusters: [{name: lab, cluster: {server: "https://$NODE_IP:6443", certificate-authority: $k/tls.crt}}]
users: [{name: admin, user: {token: $token}}]
contexts: [{name: lab, context: {cluster: lab, user: admin}}]
CONF
  chmod 600 "$KUBECONFIG"
  cat >"$k/cni/10-lab.conflist" <<CONF
{"cniVersion": "0.4.0", "name": "lab", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
   "ipam": {"type": "host-local", "subnet": "10.213.64.0/22", "routes": [{"dst": "0.0.0.0/0"}]}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
CONF
  for host in docker.io "$REGISTRY"; do
    printf 'server = "http://%s"\n[host."http://%s"]\n' "$REGISTRY" "$REGISTRY" >"$k/certs.d/$host/hosts.toml"
  done
  cat >"$k/containerd.toml" <<CONF
version = 2
root = "$k/containerd"
state = "/run/kube-containerd"
[grpc]
address = "/run/kube-containerd/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$REGISTRY/library/pause:latest"
restrict_oom_score_adj = true
disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "$k/cni"
[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "$k/certs.d"
CONF
  cat >"$k/kubelet.yml" <<CONF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/kube-containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
featureGates: {KubeletInUserNamespace: true}
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
imageGCHighThresholdPercent: 100
clusterDNS: [$DNS_IP]
clusterDomain: cluster.local
maxPods: 250
CONF
  cat >"$k/Corefile" <<CONF
cluster.local:53 {
  bind $DNS_IP
  kubernetes cluster.local {
    kubeconfig $KUBECONFIG lab
  }
}
test:53 {
  bind $DNS_IP
  forward . $NODE_IP
}
.:53 {
  bind $DNS_IP
  template ANY ANY {
    rcode NXDOMAIN
  }
}
CONF
  spawn etcd etcd --data-dir "$k/etcd" --listen-client-urls http://127.0.0.1:2379 \
    --advertise-client-urls http://127.0.0.1:2379
  spawn containerd containerd --config "$k/containerd.toml"
  spawn apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$NODE_IP" \
    --tls-cert-file "$k/tls.crt" --tls-private-key-file "$k/tls.key" --token-auth-file "$k/tokens.csv" \
    --authorization-mode RBAC --service-cluster-ip-range 10.213.128.0/20 --allow-privileged \
    --service-account-key-file "$k/sa.key" --service-account-signing-key-file "$k/sa.key" \
    --service-account-issuer https://kubernetes.default.svc --kubelet-preferred-address-types InternalIP
  await apiserver kubectl get --raw /readyz
  spawn controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --service-account-private-key-file "$k/sa.key" --root-ca-file "$k/tls.crt"
  spawn scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
  spawn kubelet kubelet --kubeconfig "$KUBECONFIG" --config "$k/kubelet.yml" --node-ip "$NODE_IP"
  spawn proxy kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr 10.213.64.0/22 --oom-score-adj 0 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  await kubelet kubectl wait --for condition=Ready node/lab --timeout 1s
  await controllers kubectl get serviceaccount default
  iptables -P FORWARD ACCEPT
  spawn coredns coredns -conf "$k/Corefile"
  # No dynamic provisioner here: a pool answers claims of the default class. Like a new disk, each volume belongs to
  # root, has mode 755 and a lost+found, and honours fsGroup, which a hostPath would not.
  {
    echo "{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: kubernetes.io/no-provisioner,
      metadata: {name: lab, annotations: {storageclass.kubernetes.io/is-default-class: 'true'}}}"
    for i in $(seq 60); do
      install -d -m 755 "$k/volumes/$i"; install -d -m 700 "$k/volumes/$i/lost+found"
      echo "---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: lab-$i}, spec: {storageClassName: lab,
  capacity: {storage: 100Gi}, accessModes: [ReadWriteOnce, ReadWriteMany], local: {path: $k/volumes/$i},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [lab]}]}]}}}}"
    done
  } | sed '1i ---' | kubectl apply -f - >/dev/null
}

start_flux() {
  kubectl apply --server-side -f "$TOOLS/flux-crds" >/dev/null
  if [[ -n ${LAB_HELMRELEASE_CRD:-} ]]; then
    kubectl apply --server-side -f "$LAB_HELMRELEASE_CRD" >/dev/null
  else
    echo "lab: LAB_HELMRELEASE_CRD is not set, so there is no HelmRelease resource" >&2
  fi
  kubectl wait --for condition=Established crd --all >/dev/null
  kubectl get namespace flux-system >/dev/null 2>&1 && return
  kubectl create namespace flux-system >/dev/null
  mkdir -p "$DIR/flux"
  export RUNTIME_NAMESPACE=flux-system
  spawn source source-controller --storage-path "$DIR/flux" --storage-addr 127.0.0.1:9790 \
    --storage-adv-addr 127.0.0.1:9790 --metrics-addr 0 --health-addr 127.0.0.1:9791
  spawn kustomize kustomize-controller --metrics-addr 0 --health-addr 127.0.0.1:9792
  await source curl -fs http://127.0.0.1:9791/readyz
  await kustomize curl -fs http://127.0.0.1:9792/readyz
}
