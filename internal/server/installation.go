package server

import (
	"context"
	"fmt"

	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/host/launcher/local"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/artifacts"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/wire/mtls"
)

// artifactKeyPurpose derives the artifact cache's key from the master key, so it must never change.
const artifactKeyPurpose = "shelf"

// Installation gives access to an installation of Paddock on Kubernetes.
type Installation struct {
	// Storage is the URL of the installation's bucket, and MasterKey is the file of its master key.
	Storage, MasterKey string
}

// installation returns the installation whose nodes the server uses.
func (c Config) installation() Installation {
	if c.Cluster.Trial != nil {
		return *c.Cluster.Trial
	}
	return Installation{Storage: c.Storage, MasterKey: c.MasterKey}
}

// Authority returns the certificate authority of the installation's replicas, nodes and pods.
func (i Installation) Authority() (*mtls.Authority, error) {
	seed, err := keyring.Derive(i.MasterKey, mtls.KeyPurpose)
	if err != nil {
		return nil, err
	}
	return mtls.NewAuthority(seed)
}

// OpenArtifactCache opens the installation's artifact cache.
func (i Installation) OpenArtifactCache(ctx context.Context) (*artifacts.Cache, error) {
	bucket, err := openBucket(ctx, i.Storage)
	if err != nil {
		return nil, err
	}
	return openArtifactCache(bucket, i.MasterKey)
}

// UploadArtifacts uploads to a cluster's bucket the images and runtimes that this host's snapshots need. It also
// uploads the base template, if this host has built it.
func (c Config) UploadArtifacts(ctx context.Context, bucket blob.Bucket, masterKey string) error {
	builtIns, _, err := c.LoadBuiltIns()
	if err != nil {
		return err
	}
	cache, err := openArtifactCache(bucket, masterKey)
	if err != nil {
		return err
	}

	err = builtIns.Upload(ctx, cache, image.Default)
	if err != nil && !errdefs.Is(err, errdefs.TemplateNotFound) {
		return fmt.Errorf("upload the base template: %w", err)
	}
	return local.UploadPins(ctx, c.Home, cache)
}

func openArtifactCache(bucket blob.Bucket, masterKey string) (*artifacts.Cache, error) {
	key, err := keyring.Derive(masterKey, artifactKeyPurpose)
	if err != nil {
		return nil, err
	}
	return artifacts.New(bucket, key)
}

func openBucket(ctx context.Context, location string) (blob.Bucket, error) {
	bucket, err := blob.Open(ctx, location)
	if err != nil {
		return nil, fmt.Errorf("--storage: %w", err)
	}
	return bucket, nil
}
