void WORK(void);

void WORK(void) {
        for (volatile unsigned i = 0; i < 500000; i++)
                continue;
}
