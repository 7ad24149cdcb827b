"""A folder or prefix at any depth, or the files below one that match a glob."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from braceexpand import braceexpand
from fsspec.utils import glob_translate

from popout.ops import formats
from popout.sources.base import Input, ListingContext, Source, printable
from popout.sources.columns import Columns
from popout.sources.containers import container_type, list_members
from popout.storage.location import File, Location
from popout.storage.urls import without_query

_BRACES = re.compile(r"\{[^{}]*(\.\.|,)[^{}]*\}")


@dataclass(frozen=True)
class FolderSource(Source):
    pattern: str | None = None

    @classmethod
    def open(cls, place: Location, file: File | None, columns: Columns) -> Self | None:
        """Open a folder. A name is a pattern only if nothing has that very name."""
        if place.exists():
            return cls(place.resolved(), columns)
        if without_query(place.path) != place.path:
            return None
        root = place
        while glob.has_magic(root.path) or _BRACES.search(root.path):
            root = root.parent
            if root.path and root.exists():
                pattern = place.path[len(root.path) :].lstrip("/")
                return cls(root.resolved(), columns, pattern=pattern)
        return None

    def __str__(self) -> str:
        return printable(str(self.root / self.pattern if self.pattern else self.root))

    def inputs(self, context: ListingContext) -> Iterator[Input | None]:
        containers = []
        pattern = self.pattern
        files = self.root.files(not pattern or "/" in pattern or "**" in pattern, context.helpers)
        for file in self._matches(files, pattern) if pattern else files:
            path, size, version, unavailable, problem = file
            if context.is_output(path):
                continue
            name, origin = printable(path), os.fsencode(path)
            problem = problem and f"out of reach: {problem.lower()}"
            if path.endswith("/"):
                problem = problem or "forbidden: the folder cannot be listed"
                yield Input(name, None, None, origin, unavailable="unlisted", problem=problem)
            elif formats.is_clutter(path) or formats.is_sidecar(path, size or 0):
                yield None
            elif container_type(self.name_of(path)):
                containers.append(file)
            else:
                sniff = not formats.has_image_suffix(path)
                yield Input(name, size, version, origin, None, None, sniff, unavailable, problem)
        containers.sort(key=lambda file: file.path)
        yield from list_members(self, containers, context, prefixed=True)

    def _matches(self, files: Iterator[File], pattern: str) -> Iterator[File]:
        """Yield the files that match, and whatever cannot be looked into but may hold some."""
        try:
            patterns = {pattern, *braceexpand(pattern, escape=False)}
        except ValueError:  # Its braces are unbalanced, and so part of a name.
            patterns = {pattern}
        parents = {text[: slash.start()] for text in patterns for slash in re.finditer("/", text)}
        whole, folders = (
            re.compile("|".join(map(glob_translate, texts)) or "$^")
            for texts in (patterns, parents)
        )
        for file in files:
            if whole.match(file.path) or (
                file.unavailable and folders.match(file.path.rstrip("/"))
            ):
                yield file
