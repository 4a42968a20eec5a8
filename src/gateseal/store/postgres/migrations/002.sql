-- Archives and repairs. A gate still cannot change a sound record. It can remove one only by
-- first storing a `gap` record that lists it, which every later check of its ledger reports.

CREATE FUNCTION gateseal.is_sound(item gateseal.records) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT item.hash = encode(sha256(convert_to(item.canonical, 'UTF8')), 'hex')
$$;

-- Only the functions below set this. No gate may delete rows, so setting it gains a gate nothing.
CREATE OR REPLACE FUNCTION gateseal.refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' AND pg_catalog.current_setting('gateseal.removing', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE 'a record cannot be changed or deleted';
END $$;

CREATE FUNCTION gateseal.take_turn(ledger_id text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM gateseal.ledgers WHERE id = ledger_id AND login = session_user FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RAISE insufficient_privilege USING MESSAGE = 'that ledger does not belong to this login';
    END IF;
END $$;

-- Puts each row in its own place, if that is empty or holds one that does not match its hash.
CREATE FUNCTION gateseal.mend(ledger_id text, items jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    item jsonb;
    place bigint;
BEGIN
    PERFORM gateseal.take_turn(ledger_id);
    PERFORM set_config('gateseal.removing', 'on', true);
    FOR item IN SELECT jsonb_array_elements(items) LOOP
        place := item->>'seq';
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
            jsonb_array_elements(canonical::jsonb->'data'->'records') AS listed
        WHERE ledger = ledger_id AND seq = gap_seq AND kind = 'gap' AND gateseal.is_sound(records)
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
