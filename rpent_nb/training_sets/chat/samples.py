"""Split exported conversations into a sample for each reply, with the images as files."""

import base64
import hashlib
import json
import mimetypes
from pathlib import Path

from rpent_nb.training_sets.chat.messages import Json

SAMPLES = "samples.jsonl"
_IMAGES = "images"


def write_samples(conversations: Path, folder: Path) -> dict[str, int]:
    """Write `SAMPLES` and its images, without the models' reasoning.

    Args:
        conversations: A file of `--format chat`.
        folder: An existing folder.

    Returns:
        The number of samples from each episode, by its name. It is 0 if no model drove.
    """
    counts = {}
    with conversations.open("rb") as lines, (folder / SAMPLES).open("x", encoding="ascii") as file:
        for line in map(json.loads, lines):
            name = line["metadata"]["source"]
            history: list[Json] = []
            counts[name] = 0
            for message in line["messages"] if line["metadata"]["model"] else ():
                message.pop("reasoning_content", None)
                _store_images(message, folder)
                if message["role"] == "assistant":
                    if not (message["content"].strip() or message.get("tool_calls")):
                        continue
                    counts[name] += 1
                    sample = {
                        "episode_id": name,
                        "turn_id": counts[name],
                        "messages": history,
                        "tools": line["tools"],
                        "target": message,
                        "metadata": line["metadata"],
                    }
                    file.write(json.dumps(sample) + "\n")
                history.append(message)
    return counts


def _store_images(message: Json, folder: Path) -> None:
    """Replace a message's images with the relative paths of files that are named by content."""
    for part in message["content"] if isinstance(message["content"], list) else ():
        if image := part.get("image_url"):
            media_type, _, data = image["url"].removeprefix("data:").partition(";base64,")
            content, suffix = base64.b64decode(data), mimetypes.guess_extension(media_type)
            image["url"] = f"{_IMAGES}/{hashlib.sha256(content).hexdigest()}{suffix}"
            (folder / _IMAGES).mkdir(exist_ok=True)
            (folder / image["url"]).write_bytes(content)
