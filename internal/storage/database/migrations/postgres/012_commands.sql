-- SQLite's migration of the same number explains the table.

-- +goose Up
CREATE TABLE commands (
    id         TEXT COLLATE "C" PRIMARY KEY,
    team_id    TEXT COLLATE "C" NOT NULL,
    sandbox_id TEXT COLLATE "C" NOT NULL,
    epoch      BIGINT NOT NULL,
    target     TEXT COLLATE "C" NOT NULL,
    actor      TEXT COLLATE "C" NOT NULL,
    address    TEXT COLLATE "C" NOT NULL,
    trace_id   TEXT COLLATE "C" NOT NULL,
    span_id    TEXT COLLATE "C" NOT NULL,
    parent_id  TEXT COLLATE "C" NOT NULL,
    started_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL
);
CREATE INDEX commands_by_end ON commands (ended_at);

-- During a rolling upgrade, replicas of the first release go on starting commands, and write only their events. The
-- trigger below writes the rows for them. A later replica writes the rows itself, and says so with the session setting
-- paddock.tracks_commands. The trigger and its functions can be dropped once no upgrade starts from the first release.

-- +goose StatementBegin
CREATE FUNCTION insert_command(started audit_events, end_time BIGINT) RETURNS void LANGUAGE sql AS $$
    INSERT INTO commands
        (id, team_id, sandbox_id, epoch, target, actor, address, trace_id, span_id, parent_id, started_at, ended_at)
    VALUES (started.once, started.team_id, started.sandbox_id,
        coalesce((started.leaf ->> 'details' ->> 'epoch')::bigint, 0),
        coalesce(started.leaf ->> 'target', ''),
        started.actor,
        coalesce(started.leaf ->> 'address', ''),
        coalesce(started.leaf ->> 'trace_id', ''),
        coalesce(started.leaf ->> 'span_id', ''),
        coalesce(started.leaf ->> 'parent_id', ''),
        started.time, end_time)
    ON CONFLICT DO NOTHING
$$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION track_command() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.type IN ('command.start', 'code.start') THEN
        PERFORM insert_command(NEW, 0);
    ELSIF NEW.once LIKE '%:end' THEN
        UPDATE commands SET ended_at = NEW.time WHERE id = left(NEW.once, -length(':end'));
    END IF;
    RETURN NULL;
END
$$;
-- +goose StatementEnd

CREATE TRIGGER track_commands AFTER INSERT ON audit_events FOR EACH ROW
WHEN (NEW.type IN ('command.start', 'code.start', 'command.end', 'code.end') AND NEW.once <> ''
    AND current_setting('paddock.tracks_commands', TRUE) IS DISTINCT FROM 'on')
EXECUTE FUNCTION track_command();
