package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// openStorage refuses a store that is the wrong one. One that has worked before and
// now does not answer is only warned of, since the sandboxes that run still need a server.
func (a *assembly) openStorage(ctx context.Context) (*chunk.Store, error) {
	bucket, err := blob.Open(ctx, cmp.Or(a.config.Storage, filepath.Join(a.config.Home, "store")))
	if err != nil {
		return nil, fmt.Errorf("--storage: %w", err)
	}
	chunks := &chunk.Store{
		Bucket: bucket, Catalog: a.db, Reserve: diskspace.Reserve(a.config.Reserve), Ballast: a.db.Ballast(),
	}
	limited, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	// The audit log's key is made once for a database, and is no secret.
	err = chunks.Adopt(limited, fmt.Sprintf("%.16x", sha256.Sum256([]byte(a.Log.PublicKey))))
	if err == nil {
		return chunks, nil
	}
	if stored, _ := a.db.StorageTotals(ctx, ""); stored.Packs == 0 || errors.Is(err, chunk.ErrWrongStore) {
		return nil, fmt.Errorf("cannot use the storage %s: %w", cmp.Or(a.config.Storage, "in the home"), err)
	}
	slog.Warn("the storage does not answer", "error", err)
	return chunks, nil
}
