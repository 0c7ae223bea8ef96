"""Let several episodes take turns on one loaded scene."""

from rpent_nb.env.sharing.scene import SceneShare, SharedScene, can_share

__all__ = ["SceneShare", "SharedScene", "can_share"]
