package cells

import (
	"cmp"
	"context"
	"strings"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// MaxCode is the size in bytes of the largest cell.
const MaxCode = 4 << 20

// prepareContext validates a request for a context, and gives it the ID that the context gets if it is new.
func prepareContext(ctx context.Context, req *guestpb.ContextRequest) error {
	req.Id = idempotency.ID(ctx, ids.Context)
	if strings.ContainsRune(req.GetCwd()+req.GetUser(), 0) {
		return errdefs.New(errdefs.Invalid, "the cwd or user contains a NUL byte").WithHint("remove that byte")
	}
	if req.GetLanguage() != "" {
		language, err := sandbox.ParseLanguage(req.GetLanguage())
		if err != nil {
			return err
		}
		req.Language = language
	}
	if name := req.GetName(); name != "" && !ids.Valid(name) {
		if err := sandbox.ValidateName("context", name); err != nil {
			return err
		}
	}
	return sandbox.ValidateEnv(req.GetEnv())
}

// prepareCell validates a request for a cell, and fills in its ID and its context's defaults.
func prepareCell(ctx context.Context, req *guestpb.CellRequest) error {
	if err := prepareContext(ctx, req.GetContext()); err != nil {
		return err
	}
	if err := sandbox.ValidateEnv(req.GetEnv()); err != nil {
		return err
	}
	if len(req.GetCode()) > MaxCode {
		return errdefs.New(errdefs.TooLarge, "the code is over the limit of %s", sandbox.FormatBytes(MaxCode)).
			WithHint("upload large data as a file")
	}
	if strings.ContainsRune(req.GetCode(), 0) {
		return errdefs.New(errdefs.Invalid, "the code contains a NUL byte").
			WithHint("if the code came from a UTF-16 file, save the file as UTF-8")
	}

	applyContextDefaults(req.GetContext())
	req.Id = idempotency.ID(ctx, ids.Cell)
	req.Code = sandbox.NormalizeScript(req.GetCode())
	return nil
}

// applyContextDefaults follows the rule that each language has a default context, which is named after the language.
func applyContextDefaults(req *guestpb.ContextRequest) {
	if req.GetName() == "" {
		req.Language = cmp.Or(req.GetLanguage(), sandbox.Languages[0])
		req.Name = req.GetLanguage()
	} else if req.GetLanguage() == "" && sandbox.IsLanguage(req.GetName()) {
		req.Language = req.GetName()
	}
}
