// Whether an element of a pack is an alpha value that an alpha rule sets. Packs hold whole pixels.
HL_FUNCTION bool is_alpha_lane(int alpha_period, int lane) {
  return (alpha_period == 2 && lane % 2 == 1) || (alpha_period == 4 && lane % 4 == 3);
}
