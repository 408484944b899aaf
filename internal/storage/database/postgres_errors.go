package database

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// SQLSTATE codes.
const (
	stateConnectionClass     = "08"
	stateForeignKeyViolation = "23503"
	stateUniqueViolation     = "23505"
	stateReadOnly            = "25006"
	stateDeadlock            = "40P01"
	stateDiskFull            = "53100"
	stateLimitExceeded       = "54000"
	stateQueryCanceled       = "57014"
	// stateFenced is raised by the schema's function fence.
	stateFenced = "PD001"
)

// sqlState returns the SQLSTATE of an error from PostgreSQL, or "" for any other error.
func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// connectionErrors are the errors by which the driver and this package report a lost connection.
var connectionErrors = []error{
	errSilent, context.Canceled, io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn, sql.ErrConnDone, pgconn.ErrConnClosed,
}

// isConnectionError reports whether an error means that a connection was lost or could not be made.
func isConnectionError(err error) bool {
	if _, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		return true
	}
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		endsSession := e.SeverityUnlocalized == "FATAL" || e.SeverityUnlocalized == "PANIC"
		becameStandby := e.Code == stateReadOnly
		return endsSession || becameStandby || strings.HasPrefix(e.Code, stateConnectionClass)
	}
	if _, ok := errors.AsType[net.Error](err); ok {
		return true
	}
	return slices.ContainsFunc(connectionErrors, func(target error) bool { return errors.Is(err, target) })
}

func unreachableError() *errdefs.Error {
	return errdefs.New(errdefs.Unavailable, "the database cannot be reached").
		WithHint("try again shortly; if this persists, check that PostgreSQL is running " +
			"and that the server's database URL is correct").
		WithRetryAfter(time.Second)
}

// translatePostgresError turns an error of the driver into a sentinel or an errdefs.Error. The driver's text goes
// beside the errdefs.Error and not into it, so the log shows the text but users do not learn the database's address.
func translatePostgresError(err error) error {
	var public *errdefs.Error
	switch state := sqlState(err); {
	case isConnectionError(err):
		public = unreachableError()
	case state == stateUniqueViolation:
		return ErrExists
	case state == stateFenced:
		return ErrFenced
	case state == stateLimitExceeded:
		public = errdefs.New(errdefs.Invalid, "a name is too long for the database").WithHint("use a shorter name")
	case state == stateDiskFull:
		public = errdefs.New(errdefs.StorageFull, "the database's disk is full").
			WithHint("give PostgreSQL more disk space")
	case state == stateQueryCanceled || state == stateDeadlock:
		public = errdefs.New(errdefs.Unavailable, "the database canceled a query that was too slow or was deadlocked").
			WithHint("try again, or ask for less at once").
			WithRetryAfter(time.Second)
	default:
		return err
	}
	return fmt.Errorf("%w (%s)", public, err.Error())
}
