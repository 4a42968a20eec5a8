--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: gateseal; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA gateseal;


--
-- Name: attend(text, text[], integer); Type: FUNCTION; Schema: gateseal; Owner: -
--

CREATE FUNCTION gateseal.attend(listener text, gate_keys text[], seconds integer) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF NOT gateseal.has_role('approver') THEN
        RAISE insufficient_privilege USING MESSAGE = 'this login is not an approver''s';
    END IF;
    DELETE FROM gateseal.listeners WHERE id = listener OR until < now();
    IF seconds > 0 THEN
        INSERT INTO gateseal.listeners
            VALUES (listener, gate_keys, now() + seconds * interval '1 second');
    ELSE
        -- A gate that is gone for good, as a CI runner is, cannot clear its own tickets.
        DELETE FROM gateseal.queue
            WHERE expires < 1000 * extract(epoch FROM now() - interval '1 day');
    END IF;
END $$;


--
-- Name: deliver(text, jsonb); Type: FUNCTION; Schema: gateseal; Owner: -
--

CREATE FUNCTION gateseal.deliver(ledger_id text, batch jsonb) RETURNS text
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    last_seq bigint;
    last_hash text;
    item jsonb;
BEGIN
    -- The only lock that a gate takes, and nobody else can take it.
    PERFORM FROM gateseal.ledgers WHERE id = ledger_id AND login = session_user FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RAISE insufficient_privilege USING MESSAGE = 'that ledger does not belong to this login';
    END IF;
    SELECT seq, hash INTO last_seq, last_hash FROM gateseal.records
        WHERE ledger = ledger_id ORDER BY seq DESC LIMIT 1;
    IF last_hash IS DISTINCT FROM batch->>'after' THEN
        RETURN last_hash;
    END IF;

    FOR place IN 0 .. coalesce(jsonb_array_length(batch->'rows'), 0) - 1 LOOP
        item := batch->'rows'->place;
        last_seq := coalesce(last_seq, -1) + 1;
        last_hash := item->>'hash';
        INSERT INTO gateseal.records VALUES (
            ledger_id, last_seq, (item->>'time')::bigint, item->>'kind', item->>'decision',
            item->>'canonical', last_hash, item->>'signature'
        );
        IF item->>'detail' IS NOT NULL THEN
            INSERT INTO gateseal.details
                VALUES (ledger_id, last_seq, item->>'session', item->>'tool', item->>'detail');
        END IF;
    END LOOP;

    IF batch ? 'erased' THEN
        FOR item IN SELECT jsonb_array_elements(batch->'erased') LOOP
            DELETE FROM gateseal.details WHERE ledger = ledger_id
                AND seq BETWEEN (item->>0)::bigint AND (item->>1)::bigint;
        END LOOP;
    END IF;
    IF batch ? 'swept' THEN
        DELETE FROM gateseal.queue
            WHERE ledger = ledger_id AND expires <= (batch->>'swept')::bigint;
    END IF;
    IF batch ? 'dismissed' THEN
        DELETE FROM gateseal.parcels WHERE ledger = ledger_id
            AND number IN (SELECT jsonb_array_elements_text(batch->'dismissed')::bigint);
    END IF;
    IF batch ? 'queue' THEN
        FOR item IN SELECT jsonb_array_elements(batch->'queue') LOOP
            CASE item->>'change'
            WHEN 'put' THEN
                INSERT INTO gateseal.queue AS kept VALUES (
                    ledger_id, item->>'id', (item->'ticket'->>'expires')::bigint,
                    item->'ticket'->>'text', item->'ticket'->>'signature', item->>'proposal'
                ) ON CONFLICT (ledger, id) DO UPDATE SET
                    expires = excluded.expires,
                    ticket = excluded.ticket,
                    signature = excluded.signature,
                    proposal = coalesce(excluded.proposal, kept.proposal);
            WHEN 'drop proposal' THEN
                UPDATE gateseal.queue SET proposal = NULL
                    WHERE ledger = ledger_id AND id = item->>'id';
            WHEN 'drop' THEN
                DELETE FROM gateseal.queue WHERE ledger = ledger_id AND id = item->>'id';
            END CASE;
        END LOOP;
        PERFORM pg_notify('gateseal_' || ledger_id, '');
    END IF;
    RETURN last_hash;
END $$;


--
-- Name: has_role(text[]); Type: FUNCTION; Schema: gateseal; Owner: -
--

CREATE FUNCTION gateseal.has_role(VARIADIC wanted text[]) RETURNS boolean
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    RETURN pg_has_role(session_user, current_user, 'MEMBER')
        OR EXISTS (SELECT FROM gateseal.members WHERE login = session_user AND role = ANY (wanted));
END $$;


--
-- Name: is_attended(text); Type: FUNCTION; Schema: gateseal; Owner: -
--

CREATE FUNCTION gateseal.is_attended(gate_key text) RETURNS boolean
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM gateseal.listeners WHERE until > now() AND gate_key = ANY (first_keys)
    );
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: records; Type: TABLE; Schema: gateseal; Owner: -
--

CREATE TABLE gateseal.records (
    ledger text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    "time" bigint NOT NULL,
    kind text NOT NULL,
    decision text,
    canonical text NOT NULL,
    hash text NOT NULL,
    signature text NOT NULL
);


--
-- Name: is_sound(gateseal.records); Type: FUNCTION; Schema: gateseal; Owner: -
--

CREATE FUNCTION gateseal.is_sound(item gateseal.records) RETURNS boolean
    LANGUAGE sql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT item.hash = encode(sha256(convert_to(item.canonical, 'UTF8')), 'hex')
$$;


--
-- Name: mend(text, jsonb); Type: FUNCTION; Schema: gateseal; Owner: -
--

CREATE FUNCTION gateseal.mend(ledger_id text, items jsonb) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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


--
-- Name: own_ledgers(); Type: FUNCTION; Schema: gateseal; Owner: -
--

CREATE FUNCTION gateseal.own_ledgers() RETURNS SETOF text
    LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 1
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    RETURN QUERY SELECT id FROM gateseal.ledgers WHERE login = session_user;
END $$;


--
-- Name: refuse(); Type: FUNCTION; Schema: gateseal; Owner: -
--

CREATE FUNCTION gateseal.refuse() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF TG_OP = 'DELETE' AND pg_catalog.current_setting('gateseal.removing', true) = 'on' THEN
        RETURN NULL;
    END IF;
    RAISE 'a record cannot be changed or deleted';
END $$;


--
-- Name: register(text, text); Type: FUNCTION; Schema: gateseal; Owner: -
--

CREATE FUNCTION gateseal.register(ledger_id text, opened_by text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF NOT gateseal.has_role('gate', 'approver', 'auditor') THEN
        RAISE insufficient_privilege USING MESSAGE = 'this login has no role';
    END IF;
    INSERT INTO gateseal.ledgers VALUES (ledger_id, opened_by, session_user) ON CONFLICT DO NOTHING;
    IF NOT EXISTS (SELECT FROM gateseal.ledgers WHERE id = ledger_id AND login = session_user) THEN
        RAISE insufficient_privilege USING MESSAGE = 'that ledger belongs to another login';
    END IF;
END $$;


--
-- Name: remove(text, bigint, bigint, bigint); Type: FUNCTION; Schema: gateseal; Owner: -
--

CREATE FUNCTION gateseal.remove(ledger_id text, gap_seq bigint, low bigint, high bigint) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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


--
-- Name: send(text, text, text); Type: FUNCTION; Schema: gateseal; Owner: -
--

CREATE FUNCTION gateseal.send(ledger_id text, ticket_id text, parcel_text text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF NOT gateseal.has_role('approver') THEN
        RAISE insufficient_privilege USING MESSAGE = 'this login is not an approver''s';
    END IF;
    INSERT INTO gateseal.parcels (ledger, answers, parcel)
        VALUES (ledger_id, ticket_id, parcel_text);
    PERFORM pg_notify('gateseal_' || ledger_id, '');
END $$;


--
-- Name: take_turn(text); Type: FUNCTION; Schema: gateseal; Owner: -
--

CREATE FUNCTION gateseal.take_turn(ledger_id text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM FROM gateseal.ledgers WHERE id = ledger_id AND login = session_user FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RAISE insufficient_privilege USING MESSAGE = 'that ledger does not belong to this login';
    END IF;
END $$;


--
-- Name: details; Type: TABLE; Schema: gateseal; Owner: -
--

CREATE TABLE gateseal.details (
    ledger text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    session text,
    tool text,
    detail text NOT NULL
);


--
-- Name: ledgers; Type: TABLE; Schema: gateseal; Owner: -
--

CREATE TABLE gateseal.ledgers (
    id text NOT NULL COLLATE pg_catalog."C",
    first_key text NOT NULL COLLATE pg_catalog."C",
    login name NOT NULL,
    CONSTRAINT ledgers_id_check CHECK ((id ~ '^[0-9a-f]{32}$'::text))
);


--
-- Name: listeners; Type: TABLE; Schema: gateseal; Owner: -
--

CREATE UNLOGGED TABLE gateseal.listeners (
    id text NOT NULL,
    first_keys text[] NOT NULL,
    until timestamp with time zone NOT NULL
);


--
-- Name: members; Type: TABLE; Schema: gateseal; Owner: -
--

CREATE TABLE gateseal.members (
    login name NOT NULL,
    role text NOT NULL,
    CONSTRAINT members_role_check CHECK ((role = ANY (ARRAY['gate'::text, 'approver'::text, 'auditor'::text])))
);


--
-- Name: migrations; Type: TABLE; Schema: gateseal; Owner: -
--

CREATE TABLE gateseal.migrations (
    version integer NOT NULL,
    applied timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: parcels; Type: TABLE; Schema: gateseal; Owner: -
--

CREATE TABLE gateseal.parcels (
    number bigint NOT NULL,
    ledger text NOT NULL COLLATE pg_catalog."C",
    answers text COLLATE pg_catalog."C",
    parcel text NOT NULL,
    CONSTRAINT parcels_parcel_check CHECK ((octet_length(parcel) <= 131072))
);


--
-- Name: parcels_number_seq; Type: SEQUENCE; Schema: gateseal; Owner: -
--

ALTER TABLE gateseal.parcels ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME gateseal.parcels_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: queue; Type: TABLE; Schema: gateseal; Owner: -
--

CREATE TABLE gateseal.queue (
    ledger text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    expires bigint NOT NULL,
    ticket text NOT NULL,
    signature text NOT NULL,
    proposal text
);


--
-- Data for Name: details; Type: TABLE DATA; Schema: gateseal; Owner: -
--

INSERT INTO gateseal.details VALUES ('37d78320d5c442a226748f6a6807bf94', 1, NULL, NULL, '{"name":"scripted","salt":"cd3af35c79a1f53ca87a6c5267faafee"}');
INSERT INTO gateseal.details VALUES ('37d78320d5c442a226748f6a6807bf94', 14, 'python-6a85dd4b06a7f0c9', 'Bash', '{"action":{"cwd":"/home/dev/project","input":{"command":"git push --force origin main"},"session":"python-6a85dd4b06a7f0c9","tool":"Bash"},"effects":[{"kind":"call","source":"Bash"},{"kind":"reach","source":"git push --force origin main"},{"arguments":["push","--force","origin","main"],"kind":"run","note":"it forces the remote; it pushes to main","program":"git","risks":["git.rewrite","git.push-main"],"source":"git push --force origin main"}],"project":"/home/dev/project","proposal":"format: gateseal.proposal/1\nnonce: 2edc04cf052cf7587046a220ed36e3ce\ntool: Bash\ninput.command: git push --force origin main\ncwd: /home/dev/project\nprincipal: (unnamed)\nsession: python-6a85dd4b06a7f0c9\neffect: run git [git.rewrite, git.push-main]: it forces the remote; it pushes to main\nrule: git-shared-history: This pushes to the main branch, or rewrites history that others may have.\npolicy: e6f11dde9862e4e830afba102249ef94fdc9694e0034dd2d3531fd9e87dc8e5f\n","reasons":[{"decision":"ask","effect":{"arguments":["push","--force","origin","main"],"kind":"run","note":"it forces the remote; it pushes to main","program":"git","risks":["git.rewrite","git.push-main"],"source":"git push --force origin main"},"message":"This pushes to the main branch, or rewrites history that others may have.","rule":"git-shared-history"}],"salt":"df13178b5b162bddba7369bb97cd3812"}');
INSERT INTO gateseal.details VALUES ('37d78320d5c442a226748f6a6807bf94', 16, NULL, NULL, '{"name":"passkey","salt":"cd0cc0968bfb9ce091cea073f0b94a89"}');
INSERT INTO gateseal.details VALUES ('37d78320d5c442a226748f6a6807bf94', 23, NULL, NULL, '{"salt":"fa42c45453d7f8a19ab7083e6607deb1","summary":"1 detail, by session: asked to"}');
INSERT INTO gateseal.details VALUES ('37d78320d5c442a226748f6a6807bf94', 46, 'python-6a85dd4b06a7f0c9', 'refund', '{"action":{"cwd":"/home/dev/project","input":{"order":"A-2"},"session":"python-6a85dd4b06a7f0c9","tool":"refund"},"effects":[{"kind":"call","risks":["opaque"],"source":"refund"}],"project":"/home/dev/project","proposal":"format: gateseal.proposal/1\nnonce: 4e4aa8893318b29786f8f77503e5e41d\ntool: refund\ninput.order: A-2\ncwd: /home/dev/project\nprincipal: (unnamed)\nsession: python-6a85dd4b06a7f0c9\neffect: call refund [opaque]\nrule: refunds: This pays out money.\npolicy: e6f11dde9862e4e830afba102249ef94fdc9694e0034dd2d3531fd9e87dc8e5f\n","reasons":[{"decision":"ask","effect":{"kind":"call","risks":["opaque"],"source":"refund"},"message":"This pays out money.","rule":"refunds"}],"salt":"8bc74b3834c25bb1490b14b2eb702abd"}');
INSERT INTO gateseal.details VALUES ('37d78320d5c442a226748f6a6807bf94', 47, NULL, NULL, '{"path":"/home/dev/archive.gz","salt":"aaa00550334c3c8011ca57384a691819"}');
INSERT INTO gateseal.details VALUES ('37d78320d5c442a226748f6a6807bf94', 48, 'filler', 'Filler', '{"n":0,"salt":"dfe4ca859f82d471a1956b887a1a2ac7"}');
INSERT INTO gateseal.details VALUES ('37d78320d5c442a226748f6a6807bf94', 51, 'filler', 'Filler', '{"n":3,"salt":"7a059275d88e92b2a107453e4f79a6b4"}');


--
-- Data for Name: ledgers; Type: TABLE DATA; Schema: gateseal; Owner: -
--

INSERT INTO gateseal.ledgers VALUES ('37d78320d5c442a226748f6a6807bf94', 'did:key:z6MkrR2pMURgxE62ikHtHUjLGPoegoznXkMSGKvgNcaZCXcn', 'released');


--
-- Data for Name: listeners; Type: TABLE DATA; Schema: gateseal; Owner: -
--



--
-- Data for Name: members; Type: TABLE DATA; Schema: gateseal; Owner: -
--

INSERT INTO gateseal.members VALUES ('released', 'gate');


--
-- Data for Name: migrations; Type: TABLE DATA; Schema: gateseal; Owner: -
--

INSERT INTO gateseal.migrations VALUES (1, '2026-12-31 03:22:50.562916+00');
INSERT INTO gateseal.migrations VALUES (2, '2026-12-31 03:22:50.562916+00');


--
-- Data for Name: parcels; Type: TABLE DATA; Schema: gateseal; Owner: -
--



--
-- Data for Name: queue; Type: TABLE DATA; Schema: gateseal; Owner: -
--



--
-- Data for Name: records; Type: TABLE DATA; Schema: gateseal; Owner: -
--

INSERT INTO gateseal.records VALUES ('37d78320d5c442a226748f6a6807bf94', 0, 1798218692586, 'opened', NULL, '{"data":{"checkpoint_key":"did:key:z6MkgPtWLpwW9fA39ca2ndEomJgJ2kE5dVdbJW4Nq9hUW678","key":"did:key:z6MkrR2pMURgxE62ikHtHUjLGPoegoznXkMSGKvgNcaZCXcn"},"detail_hash":null,"format":"gateseal/1","kind":"opened","ledger":"37d78320d5c442a226748f6a6807bf94","previous":null,"seq":0,"time":"2026-12-25T17:11:32.586Z"}', '506c176b5eea9c1960a31c547482f2d23cb271e170d432b258521348e4f01ef0', 'cc37f299d67d143f6aeb150cdd1dbe51c017afd4dd20516db157f5d854cc6d10eedc3b2bf34b41c01713e543b9d78fc820ef5b117817e792effc610ad06dff07');
INSERT INTO gateseal.records VALUES ('37d78320d5c442a226748f6a6807bf94', 1, 1798218692599, 'approver', NULL, '{"data":{"algorithm":"ed25519","change":"added","key":"did:key:z6Mkn9ywSUVLNd1emxs3htQqK2v6mjPo2N5p29WUFy9j6bwK"},"detail_hash":"ad3e0b0fff14e407b55282009cfc6f77eae701c8993f199b6d2b9020194f8fbe","format":"gateseal/1","kind":"approver","ledger":"37d78320d5c442a226748f6a6807bf94","previous":"506c176b5eea9c1960a31c547482f2d23cb271e170d432b258521348e4f01ef0","seq":1,"time":"2026-12-25T17:11:32.599Z"}', '3b639a767ee742560bcb31ec3979de5446adc5abf88e63535ebb26389ee72367', '3657531051db7c7cd17f44030dcaa2f125958593a34921c7ea549d8ae2149dcb1a8c399b6f8da7e1236c5e1cd55127b53595b9c1f93b8c66e831652791b68708');
INSERT INTO gateseal.records VALUES ('37d78320d5c442a226748f6a6807bf94', 11, 1798218695748, 'rotated', NULL, '{"data":{"key":"did:key:z6MkhQNXpZn4EMXTFWbYTNYcnzNdHviSWTmmECzug1E87gbU"},"detail_hash":null,"format":"gateseal/1","kind":"rotated","ledger":"37d78320d5c442a226748f6a6807bf94","previous":"1d1bae821db66950243ed273c89f812cd88bed06b07e5e17536462392c9b8132","seq":11,"time":"2026-12-25T17:11:35.748Z"}', 'a8898daae62adc6ed9ff5ba2aa47ced12617d1da9b57eb2a26d5ea612151a943', '0afb926823b509b6a0311188ccd1b9644ae245bbdd1f38636b4f84fd1f35b203ca5d36cf2eb3db0245c6008a96d80cf331bc18ebf9a8a57f17e3945935a4240f');
INSERT INTO gateseal.records VALUES ('37d78320d5c442a226748f6a6807bf94', 14, 1798218695804, 'decided', 'ask', '{"data":{"decision":"ask","expires":"2026-12-25T18:11:35.804Z","masked":"7bfdc4fbcb4233341d4f6640e4a0a72f6bd54e06263eccdb7af74037f279aa4f","policy":"e6f11dde9862e4e830afba102249ef94fdc9694e0034dd2d3531fd9e87dc8e5f","proposal":"7bfdc4fbcb4233341d4f6640e4a0a72f6bd54e06263eccdb7af74037f279aa4f","rules":["git-shared-history"],"ticket":"7bfdc4fb"},"detail_hash":"bb3337e48bfd0af9c655354157574e3afbf9003f98ce3b309e66ea64c9e68d6d","format":"gateseal/1","kind":"decided","ledger":"37d78320d5c442a226748f6a6807bf94","previous":"4effd00b72ce55b97b01d8fe8d87f8e0e6050cb4122b46095486537e31d371d8","seq":14,"time":"2026-12-25T17:11:35.804Z"}', 'ded90f6de10b8a4bf8a1777f5ac7132821d40b654eab824f434fa57891f085cc', '77ddab2d58c078ca0705061847dfce5dd1aefd15338d4f7a313249f7ca62451d53ee8a347c0f9a5b22861026228c48c81806537f19fdfe43fc411cc841eb980f');
INSERT INTO gateseal.records VALUES ('37d78320d5c442a226748f6a6807bf94', 16, 1798218695822, 'approver', NULL, '{"data":{"algorithm":"ES256","change":"added","credential":"63726564656e7469616c","key":"passkey:bbde3dd6caed004399d68aa4e1e3f248b5298d1eb4af86fe4b99db5bac7a9af0","origin":"http://localhost:7325","proof":{"signature":"87e13365d950de094e3550a4a8ca72944123670799dfeafdf4a2ee703672e3f6077b2b3e5ae912d424cb45efe967a06e3e4cb57c04d18c903612f7da1e3b1e05","type":"ed25519"},"public_key":"3059301306072a8648ce3d020106082a8648ce3d03010703420004ca81ae26d5d8166629bd27df76ff52b42cf284346c3fabb48a16c63bf5a804878383d1e2d205ed1b51daa638819be848e37df15b4eae247fda3c1c351479e282","rpId":"localhost","signer":"did:key:z6Mkn9ywSUVLNd1emxs3htQqK2v6mjPo2N5p29WUFy9j6bwK"},"detail_hash":"6660ada8a4e2465f99ccddbae860bb2783bcb782d4c4195eb8747b2fa87fb2c0","format":"gateseal/1","kind":"approver","ledger":"37d78320d5c442a226748f6a6807bf94","previous":"0851a732c12757bef47e1ae54bf6d7c8421d87c7baaeeca46ea1c92e9b51dafb","seq":16,"time":"2026-12-25T17:11:35.822Z"}', '368ab6173ed655f6a8f0b523be98f522523a6cf8318758737ddeb5be8b405696', 'b891431d816e3680775c485231aef8d1311218be0be6e07b4e385eab5c98d357ed1a90adf27aae9ac45e918d62735a693f0c05380f854e71f1e9aa917fe3e20f');
INSERT INTO gateseal.records VALUES ('37d78320d5c442a226748f6a6807bf94', 23, 1798218697400, 'erased', NULL, '{"data":{"by":"session","records":[[6,6]]},"detail_hash":"afc1beff356958cf33df756998ac8b083203cbcc669f63ff2b9a2c615e8c8fc8","format":"gateseal/1","kind":"erased","ledger":"37d78320d5c442a226748f6a6807bf94","previous":"0e161693936d7a1240d1ec70e6f0b519d5d3795e0bbb485729f3d7ca43c3c79a","seq":23,"time":"2026-12-25T17:11:37.400Z"}', '5607c00b729b7d1dd1fa9d14d44b67a60d297b7966af083de01dc844e18be10c', '362a3382e0ec070f7e0bc836de367383101d10fb62b5319fb878eaeb9f5eabebae3288f1acc669c09cc445e36fefcf5aebec4b1b21d3f353bcdfa58906cf800b');
INSERT INTO gateseal.records VALUES ('37d78320d5c442a226748f6a6807bf94', 46, 1798218713623, 'decided', 'ask', '{"data":{"decision":"ask","expires":"2026-12-25T18:11:53.623Z","masked":"bb1d1476f90d0bd07421e324c0dfdd6ef9f6786f7b007715ec32916a6486470b","policy":"e6f11dde9862e4e830afba102249ef94fdc9694e0034dd2d3531fd9e87dc8e5f","proposal":"bb1d1476f90d0bd07421e324c0dfdd6ef9f6786f7b007715ec32916a6486470b","rules":["refunds"],"ticket":"bb1d1476"},"detail_hash":"ee77e42a917c6d81f19e2f2bbde53ca839cad34278489d01b2ab1c9d816cd453","format":"gateseal/1","kind":"decided","ledger":"37d78320d5c442a226748f6a6807bf94","previous":"5726fe5fb1d1c7319507c9785821582f22a7660988db81c6d5fdf4e32221badd","seq":46,"time":"2026-12-25T17:11:53.623Z"}', 'bd10f4f9136dc8b7cc1e043bc370340b3b8b74614ba88056784ce5a4d2833217', '81ed5bd6c9016d43f9188ee73fe2bb6ede8b8e4c383178a256e1312cdb733c842f249999c297cdfcc7e86e736082d1187d3497bfaa583ee74c03b15d8d432504');
INSERT INTO gateseal.records VALUES ('37d78320d5c442a226748f6a6807bf94', 47, 1798218717071, 'gap', NULL, '{"data":{"before":47,"records":[[2,3],[4,7],[8,9],[10,10],[12,13],[15,15],[17,17],[18,19],[20,21],[22,22],[24,31],[32,39],[40,43],[44,45]],"roots":["3a98d50ae40fe2344ca04001267c449c81edbaed18f203fcc8f49ba5946790bd","f32fb21ab9a563e25259432d2c1fb6cb5af1eb17c728ff1eb05ee2491d0665a3","90e19a6ffb1784249b2badbc6c7093716cf84dae435495d4e8a95f5581bda1b3","749d864082ef489a0a625d3d76a45743d7eae5784d9501cd2092e833e8c38e22","f94a283181a8d2a36fb8f7e58b174a6e85af73cecb995ce0d16ad4e21d29aedd","6fa09334213b3ac463ad619a32dd1d559fd088ef2d2a846e9fed4b153420572b","e56880e9af6f2698eb511ec79061700f904f76dda6024ff137aa00710dfa3eee","28c4150ceba6256ac926b6eaf652feb1a4d4f21202a93b47a980a2c43b6ac802","5af7f438e59883f7179aa7a26e49c70568eed3edf31e87feb2d92e89e8d0a34e","8cd79d55eaaef6188cc8a3e983fbc71e52289ed835297d550d892f8e4643040b","f619e9c31060b775c629ba4b5ad4c13913a6d5ea0f475fb9703b79515db9b178","b840d5e2df39959bdbb451517935ead6549bccb45aac395e7fc78bf85e50bf62","3e056df898299367a00f362c651da118134f509edde3e7a9609772064f56033e","0ad9e9a8a70a1b45197d10ad5f2d150728f033779e2e2c8d2e2769650044a656"],"why":"archive"},"detail_hash":"c7cf725abef559723cb14560bbbcaa091ea718b58194f60edefbd15fd583c0be","format":"gateseal/1","kind":"gap","ledger":"37d78320d5c442a226748f6a6807bf94","previous":"bd10f4f9136dc8b7cc1e043bc370340b3b8b74614ba88056784ce5a4d2833217","seq":47,"time":"2026-12-25T17:11:57.071Z"}', '194901dec693155787c67349d99f5ba008144e9c2b2e7b2fc639e8cc3ff5af03', 'a825f109d9049d3df07bf4b179e5dbfb40eebd5f53f6cf7c44fe13c28138a5f0f08aab782371d9af6804242df44ed3b5d600d0f0e851ca9afecb999246bfcd06');
INSERT INTO gateseal.records VALUES ('37d78320d5c442a226748f6a6807bf94', 48, 1798218717298, 'decided', 'deny', '{"data":{"decision":"deny","rules":[]},"detail_hash":"cd76ebfd11db40ba7aa71992e45b731f89fe15bd1f54761c9c397fbe45d1bc54","format":"gateseal/1","kind":"decided","ledger":"37d78320d5c442a226748f6a6807bf94","previous":"194901dec693155787c67349d99f5ba008144e9c2b2e7b2fc639e8cc3ff5af03","seq":48,"time":"2026-12-25T17:11:57.298Z"}', '004508f8dc2cb9339efe0ededa1ea2f87db83f41e5a1c8ccbae22b25aa059ab2', '27fb23abcd48815b1e3c32db4620763099459f519a29fa25f6d279fec245677395a8d30af936ddcf056a3d969cb101fec95980923e59523df6b22ab2c623ea0e');
INSERT INTO gateseal.records VALUES ('37d78320d5c442a226748f6a6807bf94', 50, 1798218717298, 'decided', 'deny', '{"data":{"decision":"deny","rules":[]},"detail_hash":"5b02f3c5fde87a275d3c5be37cb914ae31f2de8b3fd19c5aeb2907e597156c6b","format":"gateseal/1","kind":"decided","ledger":"37d78320d5c442a226748f6a6807bf94","previous":"4282fc7b1b2bd0fe972bb0bcfd3cdc15f973d6a1c9116997fa63a35fc6046307","seq":50,"time":"2026-12-25T17:11:57.298Z"}', 'd475bf8503d974cd6f52a78349f3d68e2b3879ecac83907a27eeae402cc593b4', 'd2bff9814dcb9aab1fa66ba5a9f29def65816ad267a7023566c0e39a2ba10cd87a84b7d37591e0ec17a9c44c0fff7c8b7da079bdc3cfbbd029abb9b445954000');
INSERT INTO gateseal.records VALUES ('37d78320d5c442a226748f6a6807bf94', 51, 1798218717298, 'decided', 'deny', '{"data":{"decision":"deny","rules":[]},"detail_hash":"9cebfd5884fa07d8a4c3b2b2503690ec11fe9e599f214b5c9c25d117719c3a7f","format":"gateseal/1","kind":"decided","ledger":"37d78320d5c442a226748f6a6807bf94","previous":"d475bf8503d974cd6f52a78349f3d68e2b3879ecac83907a27eeae402cc593b4","seq":51,"time":"2026-12-25T17:11:57.298Z"}', 'b8cf0b28adf073063c3e3cd8dcfe3c0434d726da8e6455e6b52fb96d55d6e8c9', '15d2a6dca13513cc836442ec5f8760d03d07136d59e615c70ae4322088580d15ff9837e75badcd5c709f0b6227ba85f671dea8cb7020b603d8af7c455367b60a');
INSERT INTO gateseal.records VALUES ('37d78320d5c442a226748f6a6807bf94', 52, 1798218718026, 'gap', NULL, '{"data":{"details":[[50,50]],"records":[[49,49]],"why":"repair"},"detail_hash":null,"format":"gateseal/1","kind":"gap","ledger":"37d78320d5c442a226748f6a6807bf94","previous":"b8cf0b28adf073063c3e3cd8dcfe3c0434d726da8e6455e6b52fb96d55d6e8c9","seq":52,"time":"2026-12-25T17:11:58.026Z"}', '4caf17d72ff8c76910ed41cfd762bbf5b5e0de04e1623afe3c01c53d095c2a7d', '1e76ad2d5f4108bd68876de014a9399020f9a5588bb4b4accf57bf6520c3ae9462dd2353dad097f15536093a8defd06adcc7104f04608751d7dbef3211f47102');
INSERT INTO gateseal.records VALUES ('37d78320d5c442a226748f6a6807bf94', 53, 1798218718466, 'gap', NULL, '{"data":{"records":[[49,49]],"why":"restore"},"detail_hash":null,"format":"gateseal/1","kind":"gap","ledger":"37d78320d5c442a226748f6a6807bf94","previous":"4caf17d72ff8c76910ed41cfd762bbf5b5e0de04e1623afe3c01c53d095c2a7d","seq":53,"time":"2026-12-25T17:11:58.466Z"}', 'f3c8294e1b008bf66e7686f74d98babd4e3eb8d5bae0c3aeaf201a5b3f974c69', '1e8af66aa2289beddbf919170e5d0107f6c625907e23394c81b7f3ee957200e1ceaaf0ba6da08bf10046685a7cd06a4fcf061259dde818bbb8946d99d771e006');


--
-- Name: parcels_number_seq; Type: SEQUENCE SET; Schema: gateseal; Owner: -
--

SELECT pg_catalog.setval('gateseal.parcels_number_seq', 1, false);


--
-- Name: details details_pkey; Type: CONSTRAINT; Schema: gateseal; Owner: -
--

ALTER TABLE ONLY gateseal.details
    ADD CONSTRAINT details_pkey PRIMARY KEY (ledger, seq);


--
-- Name: ledgers ledgers_first_key_key; Type: CONSTRAINT; Schema: gateseal; Owner: -
--

ALTER TABLE ONLY gateseal.ledgers
    ADD CONSTRAINT ledgers_first_key_key UNIQUE (first_key);


--
-- Name: ledgers ledgers_pkey; Type: CONSTRAINT; Schema: gateseal; Owner: -
--

ALTER TABLE ONLY gateseal.ledgers
    ADD CONSTRAINT ledgers_pkey PRIMARY KEY (id);


--
-- Name: listeners listeners_pkey; Type: CONSTRAINT; Schema: gateseal; Owner: -
--

ALTER TABLE ONLY gateseal.listeners
    ADD CONSTRAINT listeners_pkey PRIMARY KEY (id);


--
-- Name: members members_pkey; Type: CONSTRAINT; Schema: gateseal; Owner: -
--

ALTER TABLE ONLY gateseal.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (login, role);


--
-- Name: migrations migrations_pkey; Type: CONSTRAINT; Schema: gateseal; Owner: -
--

ALTER TABLE ONLY gateseal.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);


--
-- Name: parcels parcels_pkey; Type: CONSTRAINT; Schema: gateseal; Owner: -
--

ALTER TABLE ONLY gateseal.parcels
    ADD CONSTRAINT parcels_pkey PRIMARY KEY (number);


--
-- Name: queue queue_pkey; Type: CONSTRAINT; Schema: gateseal; Owner: -
--

ALTER TABLE ONLY gateseal.queue
    ADD CONSTRAINT queue_pkey PRIMARY KEY (ledger, id);


--
-- Name: records records_pkey; Type: CONSTRAINT; Schema: gateseal; Owner: -
--

ALTER TABLE ONLY gateseal.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (ledger, seq);


--
-- Name: details_by_session; Type: INDEX; Schema: gateseal; Owner: -
--

CREATE INDEX details_by_session ON gateseal.details USING btree (ledger, hashtext(session), seq) WHERE (session IS NOT NULL);


--
-- Name: ledgers_by_login; Type: INDEX; Schema: gateseal; Owner: -
--

CREATE INDEX ledgers_by_login ON gateseal.ledgers USING btree (login);


--
-- Name: parcels_by_ledger; Type: INDEX; Schema: gateseal; Owner: -
--

CREATE INDEX parcels_by_ledger ON gateseal.parcels USING btree (ledger, number);


--
-- Name: rare_records; Type: INDEX; Schema: gateseal; Owner: -
--

CREATE INDEX rare_records ON gateseal.records USING btree (ledger, kind, seq) WHERE (kind <> ALL (ARRAY['decided'::text, 'finished'::text]));


--
-- Name: records records_stay; Type: TRIGGER; Schema: gateseal; Owner: -
--

CREATE TRIGGER records_stay BEFORE DELETE OR UPDATE OR TRUNCATE ON gateseal.records FOR EACH STATEMENT EXECUTE FUNCTION gateseal.refuse();


--
-- Name: parcels parcels_ledger_fkey; Type: FK CONSTRAINT; Schema: gateseal; Owner: -
--

ALTER TABLE ONLY gateseal.parcels
    ADD CONSTRAINT parcels_ledger_fkey FOREIGN KEY (ledger) REFERENCES gateseal.ledgers(id);


--
-- Name: details; Type: ROW SECURITY; Schema: gateseal; Owner: -
--

ALTER TABLE gateseal.details ENABLE ROW LEVEL SECURITY;

--
-- Name: ledgers; Type: ROW SECURITY; Schema: gateseal; Owner: -
--

ALTER TABLE gateseal.ledgers ENABLE ROW LEVEL SECURITY;

--
-- Name: parcels; Type: ROW SECURITY; Schema: gateseal; Owner: -
--

ALTER TABLE gateseal.parcels ENABLE ROW LEVEL SECURITY;

--
-- Name: queue; Type: ROW SECURITY; Schema: gateseal; Owner: -
--

ALTER TABLE gateseal.queue ENABLE ROW LEVEL SECURITY;

--
-- Name: details readers; Type: POLICY; Schema: gateseal; Owner: -
--

CREATE POLICY readers ON gateseal.details FOR SELECT USING (((ledger IN ( SELECT gateseal.own_ledgers() AS own_ledgers)) OR ( SELECT gateseal.has_role(VARIADIC ARRAY['auditor'::text]) AS has_role)));


--
-- Name: ledgers readers; Type: POLICY; Schema: gateseal; Owner: -
--

CREATE POLICY readers ON gateseal.ledgers FOR SELECT USING (((login = SESSION_USER) OR ( SELECT gateseal.has_role(VARIADIC ARRAY['approver'::text, 'auditor'::text]) AS has_role)));


--
-- Name: parcels readers; Type: POLICY; Schema: gateseal; Owner: -
--

CREATE POLICY readers ON gateseal.parcels FOR SELECT USING (((ledger IN ( SELECT gateseal.own_ledgers() AS own_ledgers)) OR ( SELECT gateseal.has_role(VARIADIC ARRAY['approver'::text]) AS has_role)));


--
-- Name: queue readers; Type: POLICY; Schema: gateseal; Owner: -
--

CREATE POLICY readers ON gateseal.queue FOR SELECT USING (((ledger IN ( SELECT gateseal.own_ledgers() AS own_ledgers)) OR ( SELECT gateseal.has_role(VARIADIC ARRAY['approver'::text]) AS has_role)));


--
-- Name: records readers; Type: POLICY; Schema: gateseal; Owner: -
--

CREATE POLICY readers ON gateseal.records FOR SELECT USING (((ledger IN ( SELECT gateseal.own_ledgers() AS own_ledgers)) OR ( SELECT gateseal.has_role(VARIADIC ARRAY['auditor'::text]) AS has_role) OR ((kind = ANY (ARRAY['opened'::text, 'rotated'::text, 'approver'::text])) AND ( SELECT gateseal.has_role(VARIADIC ARRAY['approver'::text]) AS has_role))));


--
-- Name: records; Type: ROW SECURITY; Schema: gateseal; Owner: -
--

ALTER TABLE gateseal.records ENABLE ROW LEVEL SECURITY;

--
-- Name: SCHEMA gateseal; Type: ACL; Schema: -; Owner: -
--

GRANT USAGE ON SCHEMA gateseal TO released;


--
-- Name: FUNCTION attend(listener text, gate_keys text[], seconds integer); Type: ACL; Schema: gateseal; Owner: -
--

REVOKE ALL ON FUNCTION gateseal.attend(listener text, gate_keys text[], seconds integer) FROM PUBLIC;
GRANT ALL ON FUNCTION gateseal.attend(listener text, gate_keys text[], seconds integer) TO released;


--
-- Name: FUNCTION deliver(ledger_id text, batch jsonb); Type: ACL; Schema: gateseal; Owner: -
--

REVOKE ALL ON FUNCTION gateseal.deliver(ledger_id text, batch jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION gateseal.deliver(ledger_id text, batch jsonb) TO released;


--
-- Name: FUNCTION has_role(VARIADIC wanted text[]); Type: ACL; Schema: gateseal; Owner: -
--

REVOKE ALL ON FUNCTION gateseal.has_role(VARIADIC wanted text[]) FROM PUBLIC;
GRANT ALL ON FUNCTION gateseal.has_role(VARIADIC wanted text[]) TO released;


--
-- Name: FUNCTION is_attended(gate_key text); Type: ACL; Schema: gateseal; Owner: -
--

REVOKE ALL ON FUNCTION gateseal.is_attended(gate_key text) FROM PUBLIC;
GRANT ALL ON FUNCTION gateseal.is_attended(gate_key text) TO released;


--
-- Name: TABLE records; Type: ACL; Schema: gateseal; Owner: -
--

GRANT SELECT ON TABLE gateseal.records TO released;


--
-- Name: FUNCTION is_sound(item gateseal.records); Type: ACL; Schema: gateseal; Owner: -
--

REVOKE ALL ON FUNCTION gateseal.is_sound(item gateseal.records) FROM PUBLIC;
GRANT ALL ON FUNCTION gateseal.is_sound(item gateseal.records) TO released;


--
-- Name: FUNCTION mend(ledger_id text, items jsonb); Type: ACL; Schema: gateseal; Owner: -
--

REVOKE ALL ON FUNCTION gateseal.mend(ledger_id text, items jsonb) FROM PUBLIC;
GRANT ALL ON FUNCTION gateseal.mend(ledger_id text, items jsonb) TO released;


--
-- Name: FUNCTION own_ledgers(); Type: ACL; Schema: gateseal; Owner: -
--

REVOKE ALL ON FUNCTION gateseal.own_ledgers() FROM PUBLIC;
GRANT ALL ON FUNCTION gateseal.own_ledgers() TO released;


--
-- Name: FUNCTION refuse(); Type: ACL; Schema: gateseal; Owner: -
--

REVOKE ALL ON FUNCTION gateseal.refuse() FROM PUBLIC;
GRANT ALL ON FUNCTION gateseal.refuse() TO released;


--
-- Name: FUNCTION register(ledger_id text, opened_by text); Type: ACL; Schema: gateseal; Owner: -
--

REVOKE ALL ON FUNCTION gateseal.register(ledger_id text, opened_by text) FROM PUBLIC;
GRANT ALL ON FUNCTION gateseal.register(ledger_id text, opened_by text) TO released;


--
-- Name: FUNCTION remove(ledger_id text, gap_seq bigint, low bigint, high bigint); Type: ACL; Schema: gateseal; Owner: -
--

REVOKE ALL ON FUNCTION gateseal.remove(ledger_id text, gap_seq bigint, low bigint, high bigint) FROM PUBLIC;
GRANT ALL ON FUNCTION gateseal.remove(ledger_id text, gap_seq bigint, low bigint, high bigint) TO released;


--
-- Name: FUNCTION send(ledger_id text, ticket_id text, parcel_text text); Type: ACL; Schema: gateseal; Owner: -
--

REVOKE ALL ON FUNCTION gateseal.send(ledger_id text, ticket_id text, parcel_text text) FROM PUBLIC;
GRANT ALL ON FUNCTION gateseal.send(ledger_id text, ticket_id text, parcel_text text) TO released;


--
-- Name: FUNCTION take_turn(ledger_id text); Type: ACL; Schema: gateseal; Owner: -
--

REVOKE ALL ON FUNCTION gateseal.take_turn(ledger_id text) FROM PUBLIC;
GRANT ALL ON FUNCTION gateseal.take_turn(ledger_id text) TO released;


--
-- Name: TABLE details; Type: ACL; Schema: gateseal; Owner: -
--

GRANT SELECT ON TABLE gateseal.details TO released;


--
-- Name: TABLE ledgers; Type: ACL; Schema: gateseal; Owner: -
--

GRANT SELECT ON TABLE gateseal.ledgers TO released;


--
-- Name: TABLE migrations; Type: ACL; Schema: gateseal; Owner: -
--

GRANT SELECT ON TABLE gateseal.migrations TO released;


--
-- Name: TABLE parcels; Type: ACL; Schema: gateseal; Owner: -
--

GRANT SELECT ON TABLE gateseal.parcels TO released;


--
-- Name: TABLE queue; Type: ACL; Schema: gateseal; Owner: -
--

GRANT SELECT ON TABLE gateseal.queue TO released;


--
-- PostgreSQL database dump complete
--


