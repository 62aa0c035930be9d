package manifest

import (
	"cmp"
	"math"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"tutti/internal/stack"
)

const (
	gpuResource corev1.ResourceName = "nvidia.com/gpu"
	// defaultCPUPeriod is the kernel's, in microseconds.
	defaultCPUPeriod = 100_000
)

func (s *service) resources() corev1.ResourceRequirements {
	c := &s.spec.Compose
	written := stack.Value(c.Deploy).Resources
	limits, reserved := stack.Value(written.Limits), stack.Value(written.Reservations)
	if c.CPUPeriod != 0 && c.CPUQuota <= 0 {
		s.warn("cpu_period", "has no effect without cpu_quota")
	}
	quota := float64(c.CPUQuota) / float64(cmp.Or(c.CPUPeriod, defaultCPUPeriod))
	out := corev1.ResourceRequirements{
		Limits:   resourceList(cmp.Or(float64(limits.NanoCPUs), float64(c.CPUS), quota), cmp.Or(limits.MemoryBytes, c.MemLimit)),
		Requests: resourceList(float64(reserved.NanoCPUs), cmp.Or(reserved.MemoryBytes, c.MemReservation)),
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if limit, limited := out.Limits[name]; limited && limit.Cmp(out.Requests[name]) < 0 {
			s.refuse("deploy.resources.reservations", "it reserves more %s than its limit allows; lower the one or raise the other", name)
		}
	}
	if gpus := s.countGPUs("gpus", c.Gpus, true) + s.countGPUs("deploy.resources.reservations.devices", reserved.Devices, false); gpus > 0 {
		out.Limits[gpuResource] = *resource.NewQuantity(gpus, resource.DecimalSI)
	}
	return out
}

func resourceList(cpus float64, memory types.UnitBytes) corev1.ResourceList {
	list := corev1.ResourceList{}
	if cpus > 0 {
		list[corev1.ResourceCPU] = *resource.NewMilliQuantity(max(1, int64(math.Round(cpus*1000))), resource.DecimalSI)
	}
	if memory > 0 {
		list[corev1.ResourceMemory] = *bytesQuantity(memory)
	}
	return list
}

func bytesQuantity(size types.UnitBytes) *resource.Quantity {
	return resource.NewQuantity(int64(size), resource.BinarySI)
}

func (s *service) countGPUs(field string, requests []types.DeviceRequest, implied bool) (count int64) {
	for _, request := range requests {
		switch {
		case !implied && !slices.Contains(request.Capabilities, "gpu"), request.Driver != "" && request.Driver != "nvidia":
			s.refuse(field, "only NVIDIA's GPUs are translated; remove it, and request the device plugin's resource with %s", usePatch)
		case len(request.IDs) > 0 || request.Count <= 0:
			s.refuse(field, "a cluster hands out GPUs by number; set count, as in count: 1")
		case len(request.Options) > 0 || slices.ContainsFunc(request.Capabilities, func(c string) bool { return c != "gpu" }):
			s.warn(field, "only its count has an effect on a cluster")
		}
		count += max(0, int64(request.Count))
	}
	return count
}
