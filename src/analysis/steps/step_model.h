/* What steps should take at their load, learnt from steps that the caller holds to be healthy.
 *
 * Steps of one phase and form lie on a curve over their tokens; attention also follows the context
 * where that is known. The model takes and gives sums, so a column serves as well as a single step
 * (load_class_of() and step_sums_add() make one of that). Use one model for each track, or for
 * tracks that run the same model on the same kind of GPU. */
#pragma once

#include "analysis/steps/steps.h"

struct step_model;

struct step_model *step_model_new(void); /* NULL when memory runs out */
void step_model_free(struct step_model *model);

/* Learning and asking may alternate. */
void step_model_learn(struct step_model *model, const struct load_sums *healthy);

/* Sums over the steps asked about. A part that the healthy steps did not have is NaN. */
struct step_expectation {
    double duration_ns, gpu_ns;
    double matmul_ns, attention_ns, communication_ns;
    double spread;      /* of what was learnt around the model, as a share of the GPU time */
    bool extrapolated;  /* no healthy steps had this many tokens, or this few */
    bool scaled_up;     /* from prefills so large that more tokens cost no more each */
    bool knows_context; /* attention_ns allows for these steps' contexts */
};

/* False if nothing that was learnt bears on that load. */
bool step_model_expect(const struct step_model *model, const struct load_sums *steps,
                       struct step_expectation *out);
