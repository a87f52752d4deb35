/* The parameters of the LSTMs. */
#ifndef ERT_RECORDS_LSTM_H
#define ERT_RECORDS_LSTM_H

#include "common.h"

typedef struct {
    int32_t steps, batch, is_time_major, depth, cells, gates;
} ert_lstm_shape;

/* The constants are the weights, with each line's recurrent ones after its others, and the biases. */
typedef struct {
    ert_lstm_shape shape;
    ert_float_range cell_range;
} ert_float_lstm_params;

/* The constants are the int8 matrices of the source and of the state and the biases, with each gate padded on its own,
 * then tables of the gates' logistic function, the gates' tanh and the cell's tanh at 0, -1, -2... -32768. */
typedef struct {
    ert_lstm_shape shape;
    int32_t source_zero, state_zero, hidden_zero, cell_shift, cell_low, cell_high;
    ert_multiplier hidden;
    ert_multiplier from_source[4], from_state[4]; /* of each gate's two sums */
} ert_int8_lstm_params;

#endif
