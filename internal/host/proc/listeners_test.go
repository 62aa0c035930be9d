package proc

import (
	"fmt"
	"slices"
	"testing"
)

func TestParseListeners(t *testing.T) {
	table := "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n"
	for i, row := range [][2]string{
		{"0100007F:1F90", "0A"},
		{"00000000:FFFF", "0A"},
		{"00000000000000000000000001000000:0050", "0A"},
		{"0000000000000000FFFF00000100007F:0051", "0A"},
		{"0100007F:1F91", "01"}, // connected
		{"0100:0050", "0A"},
		{"0100007F:10000", "0A"},
		{"0100007F", "0A"},
	} {
		table += fmt.Sprintf("   %d: %s 00000000:0000 %s 00000000:00000000 00:00000000 00000000     0        0 %d 1\n", i, row[0], row[1], 100+i)
	}
	var got []string
	for _, l := range ParseListeners(table + "   8: 0100007F:0052 00000000:0000 0A") {
		got = append(got, fmt.Sprintf("%s %d %d", l.Address, l.Port, l.inode))
	}
	if want := []string{"127.0.0.1 8080 100", "0.0.0.0 65535 101", "::1 80 102", "127.0.0.1 81 103"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
