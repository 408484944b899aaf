package commands

import "slices"

// AllFinished reports whether every command has finished.
func (s *Service) AllFinished() bool {
	return !slices.ContainsFunc(s.allCommands(), func(c *command) bool { return !c.hasFinished() })
}
