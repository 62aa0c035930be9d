package docker

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/moby/moby/api/types/blkiodev"
	"github.com/moby/moby/api/types/container"

	"tutti/internal/stack"
)

func resources(s types.ServiceConfig) container.Resources {
	deploy := stack.Value(s.Deploy).Resources
	limits, reserved, blkio := stack.Value(deploy.Limits), stack.Value(deploy.Reservations), stack.Value(s.BlkioConfig)
	r := container.Resources{
		CgroupParent: s.CgroupParent, DeviceCgroupRules: s.DeviceCgroupRules, OomKillDisable: &s.OomKillDisable,

		Memory:            int64(cmp.Or(limits.MemoryBytes, s.MemLimit)),
		MemoryReservation: int64(cmp.Or(reserved.MemoryBytes, s.MemReservation)),
		MemorySwap:        int64(s.MemSwapLimit),
		MemorySwappiness:  pointerUnlessZero(int64(s.MemSwappiness)),
		PidsLimit:         pointerUnlessZero(cmp.Or(max(limits.Pids, 0), s.PidsLimit)),

		NanoCPUs: int64(cmp.Or(float32(limits.NanoCPUs), s.CPUS) * 1e9), CPUPercent: int64(s.CPUPercent * 100),
		CPUCount: s.CPUCount, CPUShares: s.CPUShares, CpusetCpus: s.CPUSet, CPUPeriod: s.CPUPeriod, CPUQuota: s.CPUQuota,
		CPURealtimePeriod: s.CPURTPeriod, CPURealtimeRuntime: s.CPURTRuntime,

		BlkioWeight:        blkio.Weight,
		BlkioDeviceReadBps: throttles(blkio.DeviceReadBps), BlkioDeviceWriteBps: throttles(blkio.DeviceWriteBps),
		BlkioDeviceReadIOps: throttles(blkio.DeviceReadIOps), BlkioDeviceWriteIOps: throttles(blkio.DeviceWriteIOps),
	}
	for _, device := range blkio.WeightDevice {
		r.BlkioWeightDevice = append(r.BlkioWeightDevice, &blkiodev.WeightDevice{Path: device.Path, Weight: device.Weight})
	}
	for _, name := range slices.Sorted(maps.Keys(s.Ulimits)) {
		soft, hard := ulimit(s.Ulimits[name])
		r.Ulimits = append(r.Ulimits, &container.Ulimit{Name: name, Soft: int64(soft), Hard: int64(hard)})
	}

	for _, device := range reserved.Devices {
		r.DeviceRequests = append(r.DeviceRequests, deviceRequest(device))
	}
	var named []string
	for _, device := range s.Devices {
		if device.Source == device.Target && cdiName.MatchString(device.Source) {
			named = append(named, device.Source)
		} else {
			r.Devices = append(r.Devices, container.DeviceMapping{PathOnHost: device.Source, PathInContainer: device.Target, CgroupPermissions: device.Permissions})
		}
	}
	if len(named) > 0 {
		r.DeviceRequests = append(r.DeviceRequests, container.DeviceRequest{Driver: "cdi", DeviceIDs: named})
	}
	for _, gpu := range s.Gpus {
		r.DeviceRequests = append(r.DeviceRequests, deviceRequest(gpu, "gpu"))
	}
	return r
}

// cdiName matches vendor/class=name, a device of the Container Device Interface.
var cdiName = regexp.MustCompile(`^[A-Za-z][\w.-]*/[A-Za-z][\w.-]*=[\w.:-]+$`)

func deviceRequest(device types.DeviceRequest, capabilities ...string) container.DeviceRequest {
	return container.DeviceRequest{
		Driver: device.Driver, Count: int(device.Count), DeviceIDs: device.IDs, Options: device.Options,
		Capabilities: [][]string{slices.Concat(device.Capabilities, capabilities)},
	}
}

func throttles(devices []types.ThrottleDevice) []*blkiodev.ThrottleDevice {
	var converted []*blkiodev.ThrottleDevice
	for _, device := range devices {
		converted = append(converted, &blkiodev.ThrottleDevice{Path: device.Path, Rate: uint64(device.Rate)})
	}
	return converted
}

func ulimit(config *types.UlimitsConfig) (soft, hard int) {
	limit := stack.Value(config)
	return cmp.Or(limit.Soft, limit.Single), cmp.Or(limit.Hard, limit.Single)
}
