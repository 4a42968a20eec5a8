-- Archives and repairs. A gate still cannot change a sound record. It can remove one only by
-- first storing a `gap` record that lists it, which every later check of its ledger reports.

CREATE FUNCTION gateseal.is_sound(item gateseal.records) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT item.hash = encode(sha256(convert_to(item.canonical, 'UTF8')), 'hex')
$$;

-- What a row says, if it is a `gap` record in its own place. Its columns are only the gate's word.
CREATE FUNCTION gateseal.gap_in(item gateseal.records) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF item.kind <> 'gap' OR NOT gateseal.is_sound(item) THEN
        RETURN NULL;
    END IF;
    RETURN CASE WHEN item.canonical::jsonb @> jsonb_build_object('kind', 'gap', 'seq', item.seq)
        THEN item.canonical::jsonb->'data' END;
END $$;

-- Only the functions below set this. No gate may delete rows, so setting it gains a gate nothing.
CREATE OR REPLACE FUNCTION gateseal.refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' AND pg_catalog.current_setting('gateseal.removing', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE 'a record cannot be changed or deleted';
END $$;

-- It writes the row, so that a transaction whose snapshot is from before the last turn fails.
CREATE FUNCTION gateseal.take_turn(ledger_id text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE gateseal.ledgers SET login = login WHERE id = ledger_id AND login = session_user;
    IF NOT FOUND THEN
        RAISE insufficient_privilege USING MESSAGE = 'that ledger does not belong to this login';
    END IF;
END $$;

-- Puts each row in its own place, if that is empty or holds one that does not match its hash.
-- An archived place stays empty. Filled again, it would show no gap, and could hold a new history.
CREATE FUNCTION gateseal.mend(ledger_id text, items jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    item jsonb;
    place bigint;
    archived int8range[];
BEGIN
    PERFORM gateseal.take_turn(ledger_id);
    SELECT coalesce(array_agg(span), '{}') INTO archived FROM gateseal.records,
        gateseal.gap_in(records) AS gap,
        jsonb_array_elements(gap->'records') AS listed,
        int8range((listed->>0)::bigint, (listed->>1)::bigint, '[]') AS span
    WHERE ledger = ledger_id AND kind = 'gap' AND gap->>'why' = 'archive' AND span && (
        SELECT int8range(min((given->>'seq')::bigint), max((given->>'seq')::bigint), '[]')
        FROM jsonb_array_elements(items) AS given
    );
    PERFORM set_config('gateseal.removing', 'on', true);
    FOR item IN SELECT jsonb_array_elements(items) LOOP
        place := item->>'seq';
        IF place NOT BETWEEN 0 AND 9007199254740990 THEN
            RAISE 'no reader would see a record at %', place;
        END IF;
        CONTINUE WHEN place <@ ANY (archived);
        DELETE FROM gateseal.records
            WHERE ledger = ledger_id AND seq = place AND NOT gateseal.is_sound(records);
        INSERT INTO gateseal.records VALUES (
            ledger_id, place, (item->>'time')::bigint, item->>'kind', item->>'decision',
            item->>'canonical', item->>'hash', item->>'signature'
        ) ON CONFLICT DO NOTHING;
        DELETE FROM gateseal.details WHERE ledger = ledger_id AND seq = place;
        IF item->>'detail' IS NOT NULL THEN
            INSERT INTO gateseal.details
                VALUES (ledger_id, place, item->>'session', item->>'tool', item->>'detail');
        END IF;
    END LOOP;
    PERFORM set_config('gateseal.removing', '', true);
END $$;

-- Removes what the gap record at `gap_seq` lists between two records, but no key or approver.
CREATE FUNCTION gateseal.remove(ledger_id text, gap_seq bigint, low bigint, high bigint)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    span jsonb;
BEGIN
    PERFORM gateseal.take_turn(ledger_id);
    PERFORM set_config('gateseal.removing', 'on', true);
    FOR span IN
        SELECT listed FROM gateseal.records,
            jsonb_array_elements(gateseal.gap_in(records)->'records') AS listed
        WHERE ledger = ledger_id AND seq = gap_seq
            AND (listed->>0)::bigint >= low AND (listed->>1)::bigint <= least(high, gap_seq - 1)
    LOOP
        DELETE FROM gateseal.records WHERE ledger = ledger_id
            AND seq BETWEEN (span->>0)::bigint AND (span->>1)::bigint
            AND NOT (
                kind IN ('opened', 'rotated', 'approver', 'erased', 'gap')
                AND gateseal.is_sound(records)
            );
        DELETE FROM gateseal.details WHERE ledger = ledger_id
            AND seq BETWEEN (span->>0)::bigint AND (span->>1)::bigint;
    END LOOP;
    PERFORM set_config('gateseal.removing', '', true);
END $$;
