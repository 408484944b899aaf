package files

import (
	"maps"
	"slices"
)

// UnwatchAll ends every watch.
func (s *Service) UnwatchAll() {
	s.mu.Lock()
	ids := slices.Collect(maps.Keys(s.watches))
	s.mu.Unlock()
	for _, id := range ids {
		_ = s.removeWatch(id) // It fails only if the watch has just expired.
	}
}
