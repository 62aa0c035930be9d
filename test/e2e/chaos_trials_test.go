package e2e

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"time"
)

// trialCount is how many trials `make test` runs, and how many `make chaos` does.
type trialCount struct{ short, full int }

// runTrials runs numbered trials side by side. Each draws from a source of its own, so it is the same when run alone.
func runTrials(t *testing.T, count trialCount, trial func(t *testing.T, number int, random *rand.Rand)) {
	t.Helper()
	n, seed := count.short, cmp.Or(os.Getenv("TUTTI_CHAOS_SEED"), "1")
	if os.Getenv("TUTTI_CHAOS") == "full" {
		n = count.full
	}
	for number := range n {
		t.Run(fmt.Sprintf("%03d", number), func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("to repeat this trial: TUTTI_CHAOS_SEED=%s make chaos CHAOS=%s", seed, t.Name())
				}
			})
			digest := fnv.New64a()
			digest.Write([]byte(seed + " " + t.Name()))
			trial(t, number, rand.New(rand.NewPCG(digest.Sum64(), 0)))
		})
	}
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// anyDelay draws evenly from the three orders of magnitude below longest, since races come at all of them.
func anyDelay(random *rand.Rand, longest time.Duration) time.Duration {
	return time.Duration(float64(longest) * math.Pow(1000, -random.Float64()))
}
