from calib.support.clashes import refuse_clash

refuse_clash("simulators")
refuse_clash("surrogates")
