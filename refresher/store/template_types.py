"""The values of the `templates` columns from which a template's state is derived."""

# `kind`: where a template came from, and for a door capture, how far it is trusted.
ORIGINAL, LEARNED, AGED = "original", "learned", "aged"
PROVISIONAL, HELD = "provisional", "held"
REAL = (ORIGINAL, LEARNED)
"""The trusted kinds that are not synthetic."""
CAPTURED = (LEARNED, PROVISIONAL, HELD)
PHOTOGRAPHED = (ORIGINAL, *CAPTURED)
KINDS = (*PHOTOGRAPHED, AGED)

# `basis`: the evidence for its kind. An original has one only if an operator confirmed it.
BY_MATCH, BY_PROMOTION, BY_OPERATOR = "match", "promotion", "operator"

# `suspended`: why it is soft-deleted.
REPLACED = "replaced"
"""A newer photo of the same face superseded it."""
DISPLACED = "displaced"
"""It was removed to make capacity for an approved capture."""
OTHER_FACE = "other_face"
"""The id now belongs to a different face."""
NO_PHOTO = "no_photo"
"""The source no longer has a usable photo for the id."""
REJECTED = "rejected"
"""An operator rejected the capture. This is also an outcome in the `captures` table."""
INACTIVE = "inactive"
"""It was provisional when its owner was deactivated."""
NO_CONSENT = "no_consent"
PARENT_WITHDRAWN = "parent_withdrawn"
"""It was aged from, or learned by matching, a template that has been rejected or demoted."""

# `unfit`: why it is excluded. `no_face` and `low_quality` come from the quality backfill.
PLACEHOLDER = "placeholder"
DUPLICATE_FACE = "duplicate_face"
