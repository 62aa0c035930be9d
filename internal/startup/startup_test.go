package startup

import (
	"os"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestOnlyTheFirstCollectionIsPutOff(t *testing.T) {
	if os.Getenv("GOGC") != "" {
		t.Skip("GOGC is set")
	}
	percent := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	collect := func() {
		runtime.GC()
		for deadline := time.Now().Add(time.Minute); percent() != 100; runtime.Gosched() {
			if time.Now().After(deadline) {
				t.Fatalf("after a collection, GOGC is %d", percent())
			}
		}
	}
	collect()
	if putOffCollection(); percent() != 400 {
		t.Fatalf("before a collection, GOGC is %d", percent())
	}
	collect()
}
