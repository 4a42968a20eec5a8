"""What conditions look at while one action is being judged."""

from gateseal.action import Action
from gateseal.effects.model import Effect, Surroundings
from gateseal.policy.paths import FIRMLINKS, Form, Site, form_of

_MAX_SITES = 64
_MAX_TIED = 20_000

_sites: dict[Surroundings, Site] = {}


class Scene:
    """One action in its surroundings. It keeps what several conditions would each work out."""

    __slots__ = ("_forms", "_forms_of", "_site", "action", "answers", "surroundings")

    def __init__(self, action: Action, surroundings: Surroundings) -> None:
        self.action = action
        self.surroundings = surroundings
        self.answers: dict[tuple[object, bool], bool] = {}
        self._site: Site | None = None
        self._forms_of: Effect | None = None
        self._forms: tuple[list[Form], list[Form]] = [], []

    @property
    def site(self) -> Site:
        """The disk is looked at once for an action, and only if a path has to be judged."""
        if self._site is None:
            site = _sites.get(self.surroundings)
            if site is None or len(site.tied) > _MAX_TIED or site.links.changed():
                if len(_sites) >= _MAX_SITES:
                    _sites.clear()
                site = _sites[self.surroundings] = Site(self.surroundings)
            self._site = site
        return self._site

    def forms(self, effect: Effect, may: bool) -> list[Form]:
        """The effect's path as written and as resolved. With `may`, also by way of a firmlink."""
        if effect is not self._forms_of:
            self._forms_of = effect
            paths = (path for path in (effect.path, effect.real_path) if path is not None)
            forms = [form_of(path, effect) for path in paths]
            aliases = [alias for form in forms for alias in FIRMLINKS.renamed(form)]
            self._forms = forms, forms + aliases
        return self._forms[may]
