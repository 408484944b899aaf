package guestapi

// BuildCacheDir holds the folders behind a build's cache mounts. It is part of each step's snapshot, so that a
// later step finds the cache as the steps before left it, and it is left out of the image.
const BuildCacheDir = "/.paddock-build-cache"
