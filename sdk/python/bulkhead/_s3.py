"""Applies the check of object keys to a boto3 client."""

from __future__ import annotations

import threading
from typing import Any, TypeVar
from urllib.parse import unquote

from ._checks import authorize, object_url

Client = TypeVar("Client")

_LISTINGS = {"ListObjects", "ListObjectsV2", "ListObjectVersions", "ListMultipartUploads"}
_ABOUT_NO_OBJECT = {"HeadBucket", "GetBucketLocation", "CreateSession"}


def _targets(operation: str, parameters: dict[str, Any]) -> list[str]:
    bucket = parameters.get("Bucket", "")
    if operation == "DeleteObjects":
        keys = [each["Key"] for each in parameters["Delete"]["Objects"]]
    elif operation in _LISTINGS:
        keys = [parameters.get("Prefix", "")]
    else:  # a call with no key bears on the whole bucket
        keys = [parameters.get("Key", "")]
    targets = [object_url(bucket, key) for key in keys]
    # By now boto3 has made a source one encoded string, as the server will read it.
    if "CopySource" in parameters:
        targets.append("s3://" + unquote(parameters["CopySource"].partition("?")[0]).lstrip("/"))
    if "RenameSource" in parameters:
        targets.append(object_url(bucket, unquote(parameters["RenameSource"]).removeprefix(f"/{bucket}/")))
    return targets


def guard_s3(client: Client, *, project: str | None = None) -> Client:
    """Makes each call of the client raise a PermissionError for a key outside the project. Returns the client."""
    guarded: Any = client
    presign_post = guarded.generate_presigned_post
    posting = threading.local()

    def check(params: dict[str, Any], model: Any, **_: Any) -> None:
        if model.name not in _ABOUT_NO_OBJECT and not getattr(posting, "active", False):
            authorize(_targets(model.name, params), project)

    # boto3 signs this one as if it were about the bucket alone.
    def checked_post(Bucket: str, Key: str, *arguments: Any, **options: Any) -> Any:
        authorize([object_url(Bucket, Key.removesuffix("${filename}"))], project)
        posting.active = True
        try:
            return presign_post(Bucket, Key, *arguments, **options)
        finally:
            posting.active = False

    guarded.meta.events.register_last("before-parameter-build.s3", check)
    guarded.generate_presigned_post = checked_post
    return client
