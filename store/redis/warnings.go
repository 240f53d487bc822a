package redis

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

func (s *server) Warnings(ctx context.Context) ([]string, error) {
	var mu sync.Mutex
	var warnings []string
	examine := func(ctx context.Context, node *redis.Client) error {
		settings, err := settingsOf(ctx, node)
		mu.Lock()
		defer mu.Unlock()
		warnings = append(warnings, risks(settings)...)
		return err
	}
	var err error
	switch client := s.client.(type) {
	case *redis.ClusterClient:
		err = client.ForEachMaster(ctx, examine)
	case *redis.Client:
		err = examine(ctx, client)
	}
	slices.Sort(warnings)
	return slices.Compact(warnings), err
}

// settingsOf returns what a server will tell of INFO and CONFIG. Managed servers
// often refuse CONFIG, which alone gives appendfsync.
func settingsOf(ctx context.Context, node *redis.Client) (map[string]string, error) {
	settings := map[string]string{}
	info, err := node.Info(ctx).Result()
	if err != nil && !errors.As(err, new(redis.Error)) {
		return nil, err
	}
	for line := range strings.Lines(info) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		settings[name] = value
	}
	config, err := node.ConfigGet(ctx, "*appendfsync*").Result()
	if err != nil && !errors.As(err, new(redis.Error)) {
		return nil, err
	}
	maps.Copy(settings, config)
	return settings, nil
}

func risks(settings map[string]string) (warnings []string) {
	const harm = " can lose the record of a write, and the write be sent twice; "
	switch fsync := settings["appendfsync"]; {
	case settings["aof_enabled"] == "0":
		warnings = append(warnings, "Redis has appendonly off, so its restart"+harm+"set appendonly yes and appendfsync always")
	case fsync == "" || settings["aof_enabled"] == "":
		warnings = append(warnings, "Redis does not show its settings; without appendonly yes, appendfsync always and maxmemory-policy noeviction it"+
			harm+"check them with its operator")
	case fsync != "always":
		warnings = append(warnings, "Redis has appendfsync "+fsync+", so a crash"+harm+"set appendfsync always")
	case settings["no-appendfsync-on-rewrite"] == "yes":
		warnings = append(warnings, "Redis does not sync while it rewrites its log, so a power cut"+harm+"set no-appendfsync-on-rewrite no")
	}
	// The volatile policies evict only keys that expire, and none of the store's do.
	if policy := settings["maxmemory_policy"]; strings.HasPrefix(policy, "allkeys") {
		warnings = append(warnings, "Redis has maxmemory-policy "+policy+", so an eviction"+harm+"set maxmemory-policy noeviction")
	}
	if number(settings["connected_slaves"]) > 0 {
		warnings = append(warnings, "Redis does not wait for its replicas, so a failover"+harm+
			"restart a failed primary and promote no replica, or use PostgreSQL with a synchronous standby")
	}
	return warnings
}
