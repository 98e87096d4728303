"""First looks: rough scores for all centres, which leave the int16 screen only a few pairs."""
