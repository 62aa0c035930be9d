# Starts the registry and one container engine, inside the lab. The server starts its own engine with the same functions.

start_engine() {
  if ! docker info >/dev/null 2>&1; then
    cat >"$DIR/registry.yml" <<CONF
version: 0.1
storage: {filesystem: {rootdirectory: $DIR/registry}}
http: {addr: ":5000"}
CONF
    spawn registry docker-registry serve "$DIR/registry.yml"
    "start_$ENGINE"
  fi
  await registry curl -fs "http://$REGISTRY/v2/"
  await "$ENGINE" docker info
  [[ ! -e $DIR/has-images ]] || return 0
  "$HERE/images" "$REGISTRY" "$TOOLS" >"$DIR/log/images.log" 2>&1 || { tail "$DIR/log/images.log" >&2; die "images failed"; }
  touch "$DIR/has-images"
}

# overlay FOLDER: gives the lab an empty folder of its own in that place.
overlay() { mkdir -p "$1"; mount -t tmpfs -o mode=755 tmpfs "$1"; }

start_dockerd() {
  spawn "$ENGINE" "$@" --data-root "$ENGINE_DATA/docker" --cgroup-parent "/$CGROUP" \
    --insecure-registry "$REGISTRY" --registry-mirror "http://$REGISTRY" --default-address-pool "base=$ENGINE_NET.0.0/16,size=24"
}

# start_docker [WRAPPER...]
start_docker() {
  local usr=$TOOLS/docker/usr
  # Where the client finds it whatever DOCKER_CONFIG says.
  overlay /usr/local/lib/docker/cli-plugins
  ln -s "$usr/libexec/docker/cli-plugins/docker-buildx" /usr/local/lib/docker/cli-plugins/
  start_dockerd env PATH="$usr/sbin:$usr/bin:$TOOLS/runc/bin:$PATH" "$@" dockerd --feature containerd-snapshotter=true \
    --init-path /usr/bin/tini-static
}

# The same Docker, run by an ordinary user as Docker's own set-up script has it. That user exists only in the lab.
start_rootless() {
  local file
  for file in passwd group subuid subgid; do cp "/etc/$file" "/run/$file"; mount --bind "/run/$file" "/etc/$file"; done
  echo "lab:x:$USER_ID:$USER_ID::$DIR/home:/bin/sh" >>/etc/passwd
  echo "lab:x:$USER_ID:" >>/etc/group
  echo lab:2000000:65536 | tee /etc/subuid >/etc/subgid
  install -d -o lab -g lab -m 700 "$DIR"/{home,docker} "/run/user/$USER_ID"
  overlay /dev/net
  mknod -m 666 /dev/net/tun c 10 200
  # The user can fetch no modules here, and cannot enter root's home.
  mkdir /run/modules
  mount --bind "$(go env GOMODCACHE)" /run/modules
  start_docker "${AS_USER[@]}" rootlesskit --net slirp4netns --mtu 65520 --disable-host-loopback --port-driver builtin \
    --copy-up /etc --copy-up /run --propagation rslave
}

start_docker20() { start_dockerd /usr/sbin/dockerd --oom-score-adjust 0; }

start_podman() {
  local prefix=$TOOLS/podman processes
  processes=$(ulimit -Hu | sed s/unlimited/-1/)
  overlay /etc/containers
  overlay /var/lib/containers
  cp "$prefix/etc/containers/policy.json" /etc/containers/
  cat >/etc/containers/containers.conf <<CONF
[containers]
log_driver = "k8s-file"
default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=$processes:$processes"] # its own are more than may be had here
oom_score_adj = 0
[network]
firewall_driver = "iptables"
network_config_dir = "$ENGINE_DATA/networks"
default_subnet = "$ENGINE_NET.255.0/24"
default_subnet_pools = [{base = "$ENGINE_NET.0.0/16", size = 24}]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
conmon_path = ["$prefix/bin/conmon"]
helper_binaries_dir = ["$prefix/lib/podman", "$prefix/libexec/podman", "$TOOLS/aardvark/usr/lib/podman", "/usr/libexec/podman"]
[engine.runtimes]
runc = ["/usr/sbin/runc"] # 1.4 reads the pids limit 0, which the docker program sends, as 1
CONF
  cat >/etc/containers/storage.conf <<CONF
[storage]
driver = "overlay"
graphroot = "$ENGINE_DATA/podman"
runroot = "/run/containers/storage"
CONF
  cat >/etc/containers/registries.conf <<CONF
unqualified-search-registries = ["docker.io"]
[[registry]]
prefix = "docker.io"
location = "$REGISTRY"
insecure = true
[[registry]]
location = "$REGISTRY"
insecure = true
CONF
  mount --bind /etc/containers "$prefix/etc/containers" # where this build looks
  mkdir -p /run/podman
  ln -s "$prefix/bin/podman" /run/bin/
  spawn podman podman system service -t 0 "$DOCKER_HOST"
}
