# Starts a second host, the name server that points at it and a certificate authority, inside the lab.

SERVER=$DIR/server
SERVER_IP=10.213.1.2
SERVER_ROUTER=10.213.1.1
ELSEWHERE_IP=10.213.2.2
ACME=https://$NODE_IP:14000/dir

# server_env: prints the variables that tell tests about the server, if there is one.
server_env() {
  [[ -e $DIR/has-server ]] || return 0
  printf '%s\n' LAB_SERVER=deploy@server.lab.test "LAB_ACME=$ACME" "LAB_ACME_CA=$SERVER/acme.crt" "LAB_ACME_ROOT=$SERVER/acme-root.crt"
}

server_pid() { child_of "$SERVER/pid" server-init; }

start_server() {
  umask 022
  mkdir -p "$SERVER"
  start_names
  start_authority
  [[ -e $DIR/has-server ]] || { halt_server; make_disk; configure_ssh; }
  server_pid >/dev/null || boot_server
  touch "$DIR/has-server"
}

reboot_server() {
  [[ -e $DIR/has-server ]] || die "there is no server: call 'lab up server' first"
  boot_server
}

# on_server COMMAND...: runs a command as the server's root.
on_server() {
  local pid
  pid=$(server_pid) || die "the server is not running: call 'lab up server' first"
  nsenter -t "$pid" -m -n -p -u -i env -i PATH="$SYSTEM_PATH" HOME=/root "$@"
}

# Every resolv.conf but a pod's names $NODE_IP already, and the cluster's CoreDNS forwards to it.
start_names() {
  ip route replace unreachable "$ELSEWHERE_IP"
  getent hosts server.lab.test >/dev/null && return
  cat >"$SERVER/zone" <<CONF
\$ORIGIN test.
@ 5 SOA ns hostmaster 1 3600 3600 3600 5
@ 5 NS ns
ns 5 A $NODE_IP
*.lab 5 A $SERVER_IP
*.elsewhere 5 A $ELSEWHERE_IP
CONF
  cat >"$SERVER/Corefile" <<CONF
test:53 {
  bind $NODE_IP
  file $SERVER/zone
}
.:53 {
  bind $NODE_IP
  template ANY ANY {
    rcode NXDOMAIN
  }
}
CONF
  spawn names coredns -conf "$SERVER/Corefile"
  await names getent hosts server.lab.test
}

start_authority() {
  local ask=(curl -fs --noproxy '*' --cacert "$SERVER/acme.crt")
  "${ask[@]}" "$ACME" >/dev/null && return
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /CN=lab-acme \
    -addext "subjectAltName=IP:$NODE_IP" -keyout "$SERVER/acme.key" -out "$SERVER/acme.crt" 2>/dev/null
  cat >"$SERVER/pebble.json" <<CONF
{"pebble": {"listenAddress": "$NODE_IP:14000", "managementListenAddress": "$NODE_IP:15000",
  "certificate": "$SERVER/acme.crt", "privateKey": "$SERVER/acme.key", "httpPort": 80, "tlsPort": 443,
  "keyAlgorithm": "ecdsa", "domainBlocklist": ["refused.lab.test"],
  "profiles": {"default": {"description": "90 days", "validityPeriod": 7776000}}}}
CONF
  spawn pebble env PEBBLE_VA_NOSLEEP=1 PEBBLE_WFE_NONCEREJECT=0 PEBBLE_AUTHZREUSE=0 \
    pebble -config "$SERVER/pebble.json" -dnsserver "$NODE_IP:53"
  await pebble "${ask[@]}" "$ACME"
  await pebble "${ask[@]}" -o "$SERVER/acme-root.crt" "https://$NODE_IP:15000/roots/0" # made anew at each start
}

# Makes what the server keeps over a reboot: its root folder, and the few programs that it has in place of this machine's.
make_disk() {
  local root=$SERVER/root name
  rm -rf "$root" "$SERVER/usr"
  mkdir -p "$root"/{dev,etc/{cron.d,pam.d,ssh,ssl},home,proc,run,sys,tmp,usr,var/{lib,log}} "$SERVER/usr/bin"
  install -d -m 700 "$root/root"
  install -d -m 1777 "$root/var/tmp"
  ln -s /run "$root/var/run"
  ln -sfn "$root/var/log" "$DIR/log/server"
  for name in bin sbin lib lib64; do [[ ! -L /$name ]] || cp -P "/$name" "$root/"; done
  for name in alternatives debian_version ethertypes iproute2 ld.so.cache localtime login.defs mime.types os-release protocols \
    services shells ssl/certs ssl/openssl.cnf; do
    [[ ! -e /etc/$name ]] || cp -a "/etc/$name" "$root/etc/$name"
  done
  cp /usr/share/base-files/profile "$root/etc/"
  ln -s /proc/self/mounts "$root/etc/mtab"
  openssl rand -hex 16 >"$root/etc/machine-id"
  echo server >"$root/etc/hostname"
  echo "nameserver $NODE_IP" >"$root/etc/resolv.conf"
  printf '127.0.0.1 localhost\n::1 localhost\n%s server\n' "$SERVER_IP" >"$root/etc/hosts"
  printf '%s\n' {passwd,group,shadow}:\ files 'hosts: files dns' >"$root/etc/nsswitch.conf"
  printf '%s required pam_unix.so\n' auth account session >"$root/etc/pam.d/other"

  printf '%s\n' root:x:0:0::/root:/bin/bash sshd:x:100:65534::/run/sshd:/usr/sbin/nologin \
    nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin deploy:x:1500:1500::/home/deploy:/bin/bash \
    guest:x:1501:1501::/home/guest:/bin/bash >"$root/etc/passwd"
  printf '%s\n' root:x:0: tty:x:5: crontab:x:101: docker:x:102:deploy deploy:x:1500: guest:x:1501: nogroup:x:65534: >"$root/etc/group"
  sed 's/:.*/:*:::::::/' "$root/etc/passwd" | install -m 600 /dev/stdin "$root/etc/shadow"

  # What cron's package does as it is installed.
  install -d -g 101 -m 1730 "$root/var/spool/cron/crontabs"
  install -g 101 -m 2755 "$TOOLS/server/usr/bin/crontab" "$SERVER/usr/bin/"
  ln -s "$TOOLS/client/bin/docker" "$SERVER/usr/bin/"
  if [[ $ENGINE == podman ]]; then # an ordinary user's podman would make a rootless engine of its own
    printf '#!/bin/sh\nexec %s --url unix://%s "$@"\n' "$TOOLS/podman/bin/podman" "$SOCKET" | install /dev/stdin "$SERVER/usr/bin/podman"
  fi
}

# Makes the keys and both sides' configuration. The client's is mounted under /etc/ssh, so it holds whatever HOME is.
configure_ssh() {
  local root=$SERVER/root user id
  rm -f "$SERVER"/id_ed25519*
  ssh-keygen -q -t ed25519 -N '' -C laptop -f "$SERVER/id_ed25519"
  ssh-keygen -q -t ed25519 -N '' -C server -f "$root/etc/ssh/ssh_host_ed25519_key"
  for user in deploy:1500 guest:1501; do
    id=${user#*:} user=${user%:*}
    install -d -o "$id" -g "$id" -m 700 "$root/home/$user"{,/.ssh}
    install -o "$id" -g "$id" -m 600 "$SERVER/id_ed25519.pub" "$root/home/$user/.ssh/authorized_keys"
  done
  cat >"$root/etc/ssh/sshd_config" <<CONF
HostKey /etc/ssh/ssh_host_ed25519_key
UsePAM yes
PasswordAuthentication no
KbdInteractiveAuthentication no
AcceptEnv LANG LC_*
Subsystem sftp /usr/lib/openssh/sftp-server
MaxStartups 1000
# The default exchange takes several times the processor time.
KexAlgorithms curve25519-sha256
CONF
  echo "server.lab.test,$SERVER_IP $(cat "$root/etc/ssh/ssh_host_ed25519_key.pub")" >"$SERVER/known_hosts"
  mountpoint -q /etc/ssh/ssh_config.d || overlay /etc/ssh/ssh_config.d
  cat >/etc/ssh/ssh_config.d/lab.conf <<CONF
Host *.test $SERVER_IP
  IdentityFile $SERVER/id_ed25519
  GlobalKnownHostsFile $SERVER/known_hosts
  UserKnownHostsFile /dev/null
  StrictHostKeyChecking yes
  GSSAPIAuthentication no
CONF
}

# As a power cut would: nothing gets the time to tidy up.
halt_server() {
  local pid
  if pid=$(server_pid); then end_namespace "$pid"; fi
  ip link del server0 2>/dev/null || true
  await server test ! -e /sys/class/net/server0
}

# Ends what still runs of the server, and starts it.
boot_server() {
  halt_server
  rm -f "$SERVER/root/var/log/booted"
  setsid env -i PATH="$SYSTEM_PATH" LAB_ENGINE="$ENGINE" LAB_DIR="${LAB_DIR:-}" LAB_TOOLS="$TOOLS" \
    unshare --net --mount --pid --uts --ipc --fork --kill-child "$SELF" server-init </dev/null >"$DIR/log/server.log" 2>&1 &
  echo $! >"$SERVER/pid"
  await server test -e "$SERVER/root/var/log/booted"
  await server/sshd ssh deploy@server.lab.test -n true
}

# Runs as process 1 of the server's namespaces.
server_init() {
  umask 022
  hostname server
  connect_server
  mount_server_root
  sysctl -qw net.ipv4.ip_forward=1 net.ipv4.ip_unprivileged_port_start=80

  LOGS=/var/log ENGINE_DATA=/var/lib ENGINE_NET=10.215 CGROUP+=/server
  export DOCKER_HOST=unix://$SOCKET HOME=/root
  mkdir /run/bin /run/sshd
  PATH=/run/bin:$PATH "start_$ENGINE"
  await "$ENGINE" docker version
  if [[ $ENGINE == podman ]]; then
    chgrp docker "$SOCKET"; chmod 660 "$SOCKET"
    ln -s "$SOCKET" /run/docker.sock # as Debian's podman-docker has it
  fi
  # Under systemd too, the engine's socket is there before these start.
  spawn cron env -i /usr/sbin/cron -f
  spawn sshd env -i /usr/sbin/sshd -D -e
  touch /var/log/booted
  exec env -i /usr/bin/tini -- /usr/bin/sleep infinity
}

connect_server() {
  local lab=/proc/1/ns/net # /proc is still the lab's
  ip link add eth0 type veth peer name server0 netns "$lab"
  nsenter --net="$lab" ip addr add "$SERVER_ROUTER/24" dev server0
  nsenter --net="$lab" ip link set server0 up
  ip link set lo up
  ip addr add "$SERVER_IP/24" dev eth0
  ip link set eth0 up
  ip route add default via "$SERVER_ROUTER"
  ip route add unreachable "$ELSEWHERE_IP"
}

# Leaves in sight only the server's disk, this machine's /usr without /usr/local, and the engine's programs.
mount_server_root() {
  local root=$SERVER/root name
  mount --bind "$root" "$root"
  cd "$root"
  mount -t overlay -o "ro,lowerdir=$SERVER/usr:$TOOLS/server/usr:/usr" usr usr
  for name in usr/local run dev; do mount -t tmpfs -o mode=755 tmpfs "$name"; done
  mount -t tmpfs tmpfs tmp
  for name in client docker runc podman aardvark; do
    [[ ! -d $TOOLS/$name ]] || mount --mkdir --bind -o ro "$TOOLS/$name" "$root$TOOLS/$name"
  done
  mount -t proc proc proc
  cat /proc/sys/kernel/random/uuid >run/boot_id
  mount --bind -o ro run/boot_id proc/sys/kernel/random/boot_id
  mount -t sysfs sysfs sys
  mount --rbind /sys/fs/cgroup sys/fs/cgroup
  cp -a /dev/{null,zero,full,random,urandom,tty} dev/
  ln -s /proc/self/fd pts/ptmx dev/
  ln -s fd/0 dev/stdin; ln -s fd/1 dev/stdout; ln -s fd/2 dev/stderr
  mount --mkdir -t devpts -o newinstance,gid=5,mode=620,ptmxmode=666 devpts dev/pts
  mount --mkdir -t tmpfs tmpfs dev/shm
  pivot_root . .
  umount --lazy .
  cd /
  mount --make-rshared /
}
