package main

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
)

// printAgentKey prints the first key that the SSH agent holds, as its .pub file has it.
func printAgentKey() error {
	agent, err := net.Dial("unix", os.Getenv("SSH_AUTH_SOCK"))
	if err != nil {
		return err
	}
	defer agent.Close()
	const requestIdentities = 11
	if _, err := agent.Write([]byte{0, 0, 0, 1, requestIdentities}); err != nil {
		return err
	}
	var answer struct {
		Length          uint32
		Kind            byte
		Keys, KeyLength uint32
	}
	if err := binary.Read(agent, binary.BigEndian, &answer); err != nil {
		return err
	}
	key := make([]byte, answer.KeyLength)
	_, err = io.ReadFull(agent, key)
	fmt.Println(base64.StdEncoding.EncodeToString(key))
	return err
}
