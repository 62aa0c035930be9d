package proc

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Dialers yields the index of a connection and the process that holds its From end, as soon as that is found.
// It looks at likely first and then at the youngest, until the deadline. It cannot find a socket that has been
// closed, or see into other users' processes.
func Dialers(connections []Connection, likely []int, deadline time.Time) iter.Seq2[int, int] {
	return func(yield func(index, pid int) bool) {
		sought := socketInodes(connections)
		// goOn searches one process.
		goOn := func(pid int) bool {
			process, _ := Find(pid) // one that is gone has no sockets either
			for inode := range socketsOf(pid, deadline) {
				if index, found := sought[inode]; found {
					if delete(sought, inode); !yield(index, dialerOf(inode, pid, process.Parent)) || len(sought) == 0 {
						return false
					}
				}
			}
			return time.Now().Before(deadline)
		}
		if len(sought) == 0 {
			return
		}
		// A short-lived client is most often the very last process, and listing them all would give it time to go.
		first := append(slices.Clone(likely), processOf(lastPID()))
		for _, pid := range first {
			if !goOn(pid) {
				return
			}
		}
		for _, pid := range youngestFirst() {
			if !slices.Contains(first, pid) && !goOn(pid) {
				return
			}
		}
	}
}

// dialerOf prefers the parent if that holds the socket too: a child has all of its parent's for a moment after a fork.
func dialerOf(inode uint32, pid, parent int) int {
	const timeout = 50 * time.Millisecond
	for held := range socketsOf(parent, time.Now().Add(timeout)) {
		if held == inode {
			return parent
		}
	}
	return pid
}

// lastPID is the id that was given out last, to a process or a thread.
func lastPID() int {
	load, _ := os.ReadFile("/proc/loadavg")
	load = bytes.TrimSpace(load)
	pid, _ := strconv.Atoi(string(load[bytes.LastIndexByte(load, ' ')+1:]))
	return pid
}

// processOf returns the process that a thread belongs to, or 0.
func processOf(thread int) int {
	status, _ := os.ReadFile(path(thread, "status"))
	_, rest, _ := bytes.Cut(status, []byte("\nTgid:\t"))
	number, _, _ := bytes.Cut(rest, []byte("\n"))
	pid, _ := strconv.Atoi(string(number))
	return pid
}

func youngestFirst() []int {
	all, _ := pids()  // a part is better than none
	last := lastPID() // ids wrap round, so those above it are the oldest
	slices.SortFunc(all, func(a, b int) int { return cmp.Compare(uint32(last-a), uint32(last-b)) })
	return all
}

// socketsOf yields the inodes of a process's sockets, from its highest descriptor down.
func socketsOf(pid int, deadline time.Time) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		fd, err := unix.Open(path(pid, "fd"), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return
		}
		dir := os.NewFile(uintptr(fd), "fd")
		defer dir.Close()
		names, _ := dir.Readdirnames(-1) // it may have just ended
		var target [32]byte
		for _, name := range slices.Backward(names) {
			n, _ := unix.Readlinkat(fd, name, target[:])
			if number, isSocket := bytes.CutPrefix(target[:max(n-1, 0)], []byte("socket:[")); isSocket {
				if inode, err := strconv.ParseUint(string(number), 10, 32); err == nil && !yield(uint32(inode)) {
					return
				}
			}
			if time.Now().After(deadline) {
				return
			}
		}
	}
}

// socketInodes maps the inode of each From end that is still open to its connection's index. It asks sock_diag(7)
// for each, which takes microseconds where reading /proc/net/tcp takes milliseconds.
func socketInodes(connections []Connection) map[uint32]int {
	diag, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil
	}
	defer unix.Close(diag)
	inodes := map[uint32]int{}
	for i, connection := range connections {
		if inode := askInode(diag, connection); inode != 0 {
			inodes[inode] = i
		}
	}
	return inodes
}

// diagSocket, diagRequest and diagAnswer are inet_diag_sockid, inet_diag_req_v2 and inet_diag_msg.
type (
	diagSocket struct {
		FromPort, ToPort [2]byte
		From, To         [16]byte
		Interface        uint32
		Cookie           [2]uint32
	}
	diagRequest struct {
		Header                          unix.NlMsghdr
		Family, Protocol, Extensions, _ uint8
		States                          uint32
		Socket                          diagSocket
	}
	diagAnswer struct {
		Header                                      unix.NlMsghdr
		Family, State, Timer, Retransmissions       uint8
		Socket                                      diagSocket
		Expires, ReadQueue, WriteQueue, User, Inode uint32
	}
)

func askInode(diag int, c Connection) uint32 {
	const all = ^uint32(0)
	request := diagRequest{Family: unix.AF_INET, Protocol: unix.IPPROTO_TCP, States: all, Socket: diagSocket{Cookie: [2]uint32{all, all}}}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	binary.BigEndian.PutUint16(request.Socket.FromPort[:], c.From.Port())
	binary.BigEndian.PutUint16(request.Socket.ToPort[:], c.To.Port())
	copy(request.Socket.From[:], c.From.Addr().AsSlice())
	copy(request.Socket.To[:], c.To.Addr().AsSlice())
	var buffer [1 << 10]byte
	n, err := binary.Encode(buffer[:], binary.NativeEndian, request)
	if err == nil {
		_, err = unix.Write(diag, buffer[:n])
	}
	if err == nil { // the kernel has answered by the time that the write returns
		n, err = unix.Read(diag, buffer[:])
	}
	var answer diagAnswer
	if err == nil {
		_, err = binary.Decode(buffer[:n], binary.NativeEndian, &answer)
	}
	// Where the connection is gone, the kernel may answer with a listener on its port.
	if err != nil || answer.Header.Type != unix.SOCK_DIAG_BY_FAMILY || answer.Socket.ToPort != request.Socket.ToPort {
		return 0
	}
	return answer.Inode
}
