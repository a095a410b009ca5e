import cv2
import numpy as np
import openslide
import pytest
from PIL import Image

from raygleason.messages.errors import SlideError, SlideSkipped
from raygleason.slides.tissue import MASK_MPP, find_tissue, require_brightfield

GLASS = 242
STROMA, EPITHELIUM, LYMPHOID, EOSIN = (228, 165, 200), (175, 125, 190), (70, 40, 125), (240, 105, 165)
PENS = {
    "navy": (20, 30, 110),
    "royal blue": (45, 85, 215),
    "teal": (0, 128, 128),
    "green": (30, 150, 70),
    "red": (215, 25, 35),
    "black": (15, 15, 15),
    "grey": (110, 110, 110),
}
SECTION = np.s_[50:250, 50:250]


def texture(shape, colour=STROMA, other=EPITHELIUM):
    mix = cv2.blur(np.random.default_rng(0).random(shape), (2, 2))[..., None]
    return (mix * colour + (1 - mix) * other).astype(np.uint8)


def on_glass(section=None):
    image = np.full((300, 400, 3), GLASS, np.uint8)
    image[SECTION] = texture((200, 200)) if section is None else section
    return image


def draw_stroke(image, colour, strength):
    """A stroke across tissue and glass. Under full strength it is a dye, which filters the light."""
    stroke = cv2.line(np.zeros(image.shape[:2], np.uint8), (120, 120), (380, 170), 1, 40)
    cover = cv2.GaussianBlur(stroke.astype(np.float32), (0, 0), 2)[..., None]
    dyed = image * (np.array(colour) / 255) ** (cover * strength)
    return (dyed if strength < 1 else image * (1 - cover) + cover * colour).astype(np.uint8), stroke > 0


def assert_finds_the_section(image):
    require_brightfield(image)
    masks = find_tissue(image, MASK_MPP)
    assert masks.tissue[SECTION].mean() > 0.99
    assert masks.tissue.sum() < 1.03 * 200 * 200
    assert not masks.ink[SECTION].any()


def read_picture(path, shrink=1):
    return np.asarray(Image.open(path).convert("RGB").reduce(shrink))


def read_overview(path, shrink):
    with openslide.OpenSlide(path) as slide:
        return np.asarray(slide.get_thumbnail([side // shrink for side in slide.dimensions]))


@pytest.mark.parametrize("strength", [0.25, 0.5, 1, 2])
def test_faded_and_heavy_stain_are_found(strength):
    assert_finds_the_section((GLASS * (on_glass() / GLASS) ** strength).astype(np.uint8))


@pytest.mark.parametrize("cast", [(0.8, 0.8, 0.8), (0.9, 0.95, 1), (1, 0.92, 1), (1, 0.98, 0.88)])
def test_tinted_glass_beside_white_fill_is_background(cast):
    image = (on_glass() * cast).astype(np.uint8)
    image[:, 300:] = 255
    assert_finds_the_section(image)


@pytest.mark.parametrize("colour", [LYMPHOID, EOSIN, (245, 215, 230)])
def test_dark_bright_and_pale_tissue_are_kept(colour):
    image = on_glass()
    image[50:150, 50:250] = texture((100, 200), colour, np.multiply(colour, 0.93))
    assert_finds_the_section(image)


def test_dark_tumour_is_kept_beside_a_pen_mark():
    image = on_glass()
    image[50:250, 150:250] = texture((200, 100), LYMPHOID, (100, 60, 150))
    image[:, 245:300] = PENS["green"]
    assert find_tissue(image, MASK_MPP).tissue[52:248, 150:200].all()


def test_dust_on_tumour_costs_only_its_margin():
    image = on_glass()
    image[100:200, 100:200] = texture((100, 100), LYMPHOID, (100, 60, 150))
    image[150:153, 150:153] = 20
    ink = find_tissue(image, MASK_MPP).ink
    assert ink[151, 151] and ink.sum() <= 15 * 15


def test_a_slide_scanned_blue_is_not_ink():
    image = on_glass(texture((200, 200), (175, 160, 215), (150, 135, 200)))
    image[100:200, 100:200] = texture((100, 100), (95, 100, 170), (105, 110, 180))
    assert_finds_the_section(image)


@pytest.mark.parametrize("shape", [(10, 10), (201, 302)])
@pytest.mark.parametrize("mpp", [4, 8, 30])
def test_all_tissue_is_not_split(shape, mpp):
    image = texture(shape)
    require_brightfield(image)
    masks = find_tissue(image, mpp)
    assert (masks.tissue.shape, masks.tissue.dtype, masks.ink.dtype) == (shape, bool, bool)
    assert masks.tissue.all()


def test_thin_cores_on_a_large_canvas_are_found():
    image = np.full((2400, 2900, 3), GLASS, np.uint8)
    image[300:900, 500:540] = image[1000:1600, 2000:2040] = texture((600, 40))
    assert find_tissue(image, MASK_MPP).tissue.sum() == pytest.approx(2 * 600 * 40, rel=0.02)


def test_lumens_are_filled_but_cysts_and_specks_are_not_tissue():
    image = on_glass()
    cv2.circle(image, (90, 90), 7, (GLASS,) * 3, cv2.FILLED)
    cv2.circle(image, (180, 180), 30, (GLASS,) * 3, cv2.FILLED)
    cv2.circle(image, (330, 90), 3, STROMA, cv2.FILLED)
    tissue = find_tissue(image, MASK_MPP).tissue
    assert (tissue[90, 90], tissue[180, 180], tissue[90, 330]) == (True, False, False)


def test_black_fill_and_a_coverslip_edge_are_not_tissue():
    image = on_glass()
    image[:, 300:] = image[:20] = 0
    image[270:273] = 90
    assert_finds_the_section(image)


@pytest.mark.parametrize("strength", [0.7, 1])
@pytest.mark.parametrize("pen", PENS)
def test_pen_is_ink_over_tissue_and_glass(pen, strength):
    image, stroke = draw_stroke(on_glass(), PENS[pen], strength)
    masks = find_tissue(image, MASK_MPP)
    assert masks.ink[stroke].all()
    assert not (masks.tissue & masks.ink).any()
    assert masks.tissue[190:248, 52:248].all()


@pytest.mark.parametrize("level", [0, 200, GLASS, 255])
def test_a_blank_slide_is_refused_and_has_no_tissue(level):
    noise = np.random.default_rng(0).normal(0, 1 if 0 < level < 255 else 0, (300, 400, 3))
    image = (level + noise).round().astype(np.uint8)
    with pytest.raises(SlideError, match="blank") as refusal:
        require_brightfield(image)
    assert refusal.value.status == "failed"
    assert not find_tissue(image, MASK_MPP).tissue.any()


@pytest.mark.parametrize("missing_columns", [0, 100])
def test_an_annotation_mask_is_skipped(missing_columns):
    image = np.zeros((300, 400, 3), np.uint8)
    image[(*SECTION, 0)] = 3
    image[:, :missing_columns] = 255
    with pytest.raises(SlideSkipped, match="no H&E image"):
        require_brightfield(image)


@pytest.mark.parametrize("dye", [(5, 5, 230), (10, 220, 20), (200, 10, 220)])
def test_a_fluorescence_scan_is_refused(dye):
    image = np.full((300, 400, 3), 3, np.uint8)
    image[SECTION] = texture((200, 200), dye, (3, 3, 3))
    with pytest.raises(SlideError, match="fluorescence"):
        require_brightfield(image)


@pytest.mark.parametrize("ground", [0, GLASS, 255])
def test_a_tiny_biopsy_on_a_huge_canvas_is_accepted(ground):
    image = np.full((2000, 2000, 3), ground, np.uint8)
    image[1001:1009, 1001:1009] = texture((8, 8))
    require_brightfield(image)


@pytest.mark.parametrize("mpp", [8, 30])
@pytest.mark.parametrize("name", ["pen_black", "pen_green"])
def test_real_pen_is_not_tissue(data, name, mpp):
    pen = read_picture(data / "pen" / f"{name}_mask.png")[..., 0] > 0
    assert find_tissue(read_picture(data / "pen" / f"{name}.png"), mpp).tissue[pen].mean() < 0.01


@pytest.mark.parametrize("mpp", [8, 30])
def test_real_tissue_inside_a_pen_ring_is_kept(data, mpp):
    image = read_picture(data / "pen" / "pen_green.png")
    outline = np.array([(235, 315), (365, 130), (510, 105), (780, 265), (590, 465), (400, 375)])
    piece = cv2.fillPoly(np.zeros(image.shape[:2], np.uint8), [outline], 1) > 0
    pink = image[..., 0].astype(int) - image[..., 1] > 15
    assert find_tissue(image, mpp).tissue[piece & pink].mean() > 0.97


def test_real_red_pen_over_tissue_is_ink(data):
    masks = find_tissue(read_picture(data / "pen" / "high-nuclei-score-red-pen-level1.png", 4), MASK_MPP)
    assert masks.ink[8, 66] and masks.ink[50, 76]
    assert masks.tissue[90:, :80].all()


@pytest.mark.parametrize("strength", [1, 1.8])
def test_real_dense_tumour_is_kept(data, strength):
    patches = [read_picture(path, 35) for path in sorted((data / "patches" / "Gleason5").iterdir())]
    patches = [(GLASS * (patch / GLASS) ** strength).clip(0, 255).astype(np.uint8) for patch in patches]
    assert min(find_tissue(patch, MASK_MPP).tissue.mean() for patch in patches) > 0.9
    assert_finds_the_section(on_glass(np.tile(np.hstack(patches).reshape(-1, 110, 3), (2, 2, 1))[:200, :200]))


@pytest.mark.parametrize(
    ("name", "shrink", "share"),
    [
        ("006f6aa35a78965c92fffd1fbd53a058.tiff", 16, 0.33),
        ("CMU-1-Small-Region.svs", 16, 0.34),
        ("CropBreastSlide.tiff", 32, 1.0),
        ("TCGA-CR-7395-01A-01-TS1.svs", 16, 0.63),
        ("multiframe_camelyon_challenge_image.dcm", 1, 0.25),
    ],
)
def test_real_slides_have_their_share_of_tissue(data, name, shrink, share):
    overview = read_overview(data / "slides" / name, shrink)
    require_brightfield(overview)
    assert find_tissue(overview, MASK_MPP).tissue.mean() == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("006f6aa35a78965c92fffd1fbd53a058_mask.tiff", "no H&E image"), ("test3-DAPI-2-(387).ndpi", "fluorescence")],
)
def test_real_files_without_h_and_e_are_named(data, name, cause):
    with pytest.raises(SlideError, match=cause):
        require_brightfield(read_overview(data / "slides" / name, 16))
