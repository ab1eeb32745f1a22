"""What a photo can show, as the shipped bundles name it."""

_BY_CATEGORY = {
    "food": ("food",),
    "drink": ("drink",),
    "inside": (
        "dining room",  # Of a restaurant, a café or a home.
        "bar",
        "shop floor",
        "salon",
        "gym",
        "lobby",
        "bedroom",
        "bathroom",
        "kitchen",
        "living room",
        "room",  # Any other interior.
    ),
    "outside": (
        "terrace",  # Tables in the open air.
        "pool",
        "storefront",
        "building",
        "street",
        "landscape",  # Beaches too.
        "garden",  # Parks too.
    ),
    "menu": ("menu",),
    "other": (
        "person",
        "animal",
        "product",
        "vehicle",
        "document",
        "screenshot",
        "graphic",  # Logos, posters, drawings and memes.
        "other",
    ),
}

SUBJECTS = {subject: category for category, subjects in _BY_CATEGORY.items() for subject in subjects}
"""Each subject, with the category that it belongs to."""
