"""The class of a camera, from the make and model that it writes."""

import re
from functools import cache, lru_cache
from typing import Literal

CameraClass = Literal["dslr", "phone", "compact"]

# Scanners, minilabs, camcorders, drones and trail cameras, many from makers who also build cameras.
_NO_CLASS = (
    r"scan|\bls-\d|\blide\b|pixma|\bm[gpx] ?\d{3,4} series|perfection|officejet|laserjet|deskjet|frontier|noritsu"
    r"|\bsp-?[1-3][05]00\b|vixia|legria|\bivis\b|handycam|\b(hdr|dcr|fdr|hdc|sdr|hc|gz|hmx)-[a-z]*\d|\bgr-d|\bdji\b"
    r"|\bl\dd-\d|reconyx"
)
_PHONE_MAKES = (
    r"apple|google|huawei|honor|xiaomi|redmi|poco|oneplus|oppo|vivo|iqoo|realme|motorola|moto|nokia|hmd|htc|lge?"
    r"|blackberry|research in motion|rim|sony ?ericsson|semc|zte|nubia|meizu|lenovo|asus\w*|tcl|tct|alcatel|tecno"
    r"|infinix|itel|nothing|fairphone|essential|microsoft|palm|pantech|wiko|blu|micromax|lava|gionee|coolpad|yulong"
    r"|letv|lemobile|smartisan|ulefone|doogee|umidigi|blackview|oukitel|cubot|bq|razer|blackshark|amazon|acer|sharp"
    r"|fujitsu|fcnt|docomo|kddi\S*|softbank|t-mobile|verizon|vodafone|siemens|unihertz|sonim|crosscall|nextbit|vsmart"
    r"|jolla|hipstamatic"
)
_PHONE_MODELS = (
    r"android|iphone|ipad|ipod|\bpixel\b|nexus"
    r"|xperia|lumia|\bdroid|redmi|zenfone|aquos|blackberry|galaxy(?! (camera|nx))"
)

# For each maker: the models that take interchangeable lenses, then its phones. Its other cameras are compacts.
_NEVER = r"$^"
_MAKERS = {
    r"canon": (r"\beos|\brebel|\bkiss", _NEVER),
    r"nikon": (r"^(nikon )?(d\d{1,4}[a-z]{0,2}|df|z ?(\d|f|r).*|1 (j|v|s|aw)\d)$", _NEVER),
    r"sony": (
        r"\b(ilce|ilca|ilme|dslr|slt|nex)\b|\bzv-e|\b(alpha|a[1679](\d{3}|[crs]|\b))",
        r"^(xq-|so-?\d|so[glv]\d|sgp|\d{3}so|[c-j]\d{4}$|[lsm]t\d\d|[lms]\d\d[htuw])",
    ),
    r"fuji": (r"\bx-(pro|[aehmt]|s\d\d)\d*|\bgfx|finepix ?s[1235] ?pro|\bis pro", _NEVER),
    r"olympus|om digital|om system": (r"\be-(m|pl?|pm)?\d{1,3}(?!\d|rs)|\bom-\d|\bpen-?f|\bair-a01", _NEVER),
    r"panasonic": (r"\bdmc-(g[fhmx]?\d|l10?$)|\bdc-(b?g[fhx]?|b?s)\d", r"eluga|^p-\d\d|dmc-cm1"),
    r"pentax|ricoh|asahi": (r"\bk-(\d|[mrsx])|\bk\d+ ?d|\bk(2000|p|f)\b|\*ist|\b645[dz]|pentax q", _NEVER),
    r"samsung": (
        r"\b(nx ?(\d|mini)|gx-?\d|ek-gn1)|galaxy nx",
        r"\b(sm|gt|sgh|sch|sph|shv|shw|yp)-(?!c2)|\bsc(-\d\d|[glv]\d\d)|^[is]\d{4}$",
    ),
    r"leica": (r"\bm(\d|-[adep]|\b)|\b(sl\d?|tl2?|cl|t|s[23]?)\b(?!-lux)|\br[89]\b|digilux 3", r"phone"),
    r"minolta|konica": (r"dynax|maxxum|alpha|α", _NEVER),
    r"sigma": (r"\b(sd ?\d*|fp|bf)\b", _NEVER),
    r"kodak": (r"\bdcs|pro ?back|\bslr|pixpro s-1", r"ektra"),
    r"hasselblad": (r"^(?!.*(stellar|true zoom))", r"true zoom"),
    r"phase one|mamiya|leaf\b": (r"", _NEVER),
    r"epson|seiko": (r"\br-d1", _NEVER),
    r"kyocera|contax": (r"\bn digital", r"^(ky[vfly]|kc-|[ces]\d{4})|dura|hydro|torque|digno"),
    r"xiaoyi|yi technology": (r"\bm1\b", _NEVER),
    r"hewlett|hp\b": (_NEVER, r"ipaq|\bpre\b|veer|slate|elite"),
    r"casio": (_NEVER, r"g'?zone|^c[78]\d1"),
    r"sanyo|polaroid|vivitar|agfa|rollei|benq|ge\b|general imaging|praktica|minox|toshiba|jvc|traveler|medion|trust"
    r"|concord|jenoptik|yashica|gopro|zeiss|lytro|aiptek|mustek": (_NEVER, _NEVER),
}
# Some files name only the model.
_LINES = {
    "canon": r"^eos\b|powershot|\bixus|\bixy",
    "nikon": r"coolpix",
    "sony": r"^(ilce|ilca|dslr|slt|nex|dsc)-|cyber-?shot",
    "fuji": r"finepix",
    "panasonic": r"^dmc-",
    "samsung": r"^(sm|gt|sgh|sch|sph)-",
}

_pattern = cache(re.compile)


@lru_cache(maxsize=4096)
def camera_class(make: str | None, model: str | None, lens: str | None = None) -> CameraClass | None:
    """`dslr` for any camera with interchangeable lenses, `phone` (tablets too), `compact`, or None if unsure."""
    make, model = (make or "").casefold().strip(), (model or "").casefold().replace("_", " ").strip()
    name = f"{make} {model}".strip()
    if not name or _pattern(_NO_CLASS).search(name):
        return None
    if "quicktake" in model:
        return "compact"
    if _pattern(rf"^({_PHONE_MAKES})\b|{_PHONE_MODELS}").search(name):
        return "phone"
    if _pattern(r"(back|front) (\w+ )?camera").search((lens or "").casefold()):
        return "phone"
    if not model:
        return None
    if not make:
        name = next((maker for maker, line in _LINES.items() if _pattern(line).search(model)), name)
    for maker, (interchangeable, phone) in _MAKERS.items():
        if _pattern(rf"\b({maker})").search(name):
            if _pattern(interchangeable).search(model):
                return "dslr"
            return "phone" if _pattern(phone).search(model) else "compact"
    return None
