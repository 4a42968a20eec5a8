// Whether a record touched a path. These are the rules of `gateseal log --path`.

/** A test of a row, for a path that is absolute or is within the row's project. */
export function touching(path) {
  const resolved = new Map();
  return ({ places, changed, project }) => {
    if (places.length + changed.length === 0) return false;
    if (!resolved.has(project)) {
      resolved.set(project, partsOf(path.startsWith("/") ? path : `${project}/${path}`));
    }
    const isReached = (place) =>
      [place.path, place.real].some(
        (named) =>
          named && overlaps(named.split("/").filter(Boolean), resolved.get(project), place),
      );
    return places.some(isReached) || changed.some(isReached);
  };
}

function partsOf(path) {
  const parts = [];
  for (const part of path.split("/")) {
    if (part === "..") parts.pop();
    else if (part && part !== ".") parts.push(part);
  }
  return parts;
}

/** Whether what is named is the path or lies in it, or with `recursive`, holds it. */
function overlaps(named, path, { wildcard, recursive }) {
  for (let at = 0; at < Math.min(named.length, path.length); at++) {
    if (wildcard && named[at] === "**") {
      const rest =
        named
          .slice(at + 1)
          .join("/")
          .replaceAll("**/", "*") || "*";
      const globs = recursive ? [rest, `${rest}/*`] : [rest];
      const tails = path.slice(at).map((_, index) => path.slice(at + index).join("/"));
      return tails.some((tail) => globs.some((glob) => matches(tail, glob)));
    }
    if (!(wildcard ? matches(path[at], named[at]) : path[at] === named[at])) return false;
  }
  return named.length >= path.length || recursive;
}

/** An agent wrote the glob, and as a regular expression it could take for ever. */
function matches(text, glob) {
  const [letters, tokens] = [[...text], glob.match(/\[(?:![^]|[^!])[^\]]*\]|[^]/gu) ?? []];
  let [at, token, star, afterStar] = [0, 0, -1, 0];
  while (at < letters.length) {
    if (tokens[token] === "*") [star, afterStar] = [token++, at];
    else if (token < tokens.length && fits(letters[at], tokens[token]))
      [at, token] = [at + 1, token + 1];
    else if (star >= 0) [at, token] = [++afterStar, star + 1];
    else return false;
  }
  return tokens.slice(token).every((each) => each === "*");
}

function fits(letter, token) {
  if (token.length < 3) return token === "?" || token === letter;
  const isNegated = token[1] === "!";
  const ranges = token.slice(isNegated ? 2 : 1, -1).matchAll(/([^])(?:-([^]))?/gu);
  return isNegated !== [...ranges].some(([, from, to = from]) => from <= letter && letter <= to);
}
